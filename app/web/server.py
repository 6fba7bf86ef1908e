"""The routes. They run on one thread of their own, and no camera ever waits for it."""

import asyncio
import logging
from contextlib import suppress
from functools import partial
from pathlib import Path

from aiohttp import web
from prometheus_client.aiohttp import make_aiohttp_handler

from desnow.model.errors import DesnowError
from desnow.pipeline.live.camera import Camera
from desnow.pipeline.live.outputs import Viewer
from desnow.pipeline.threads import in_background
from desnow.web.access import guard
from desnow.web.metrics import registry_of
from desnow.web.preview import Preview

PAGE = Path(__file__).with_name("page")
MAX_VIEWERS = 32  # of one camera
STALLED_S = 5
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",  # or any site could show the pictures in an <img>
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}

log = logging.getLogger(__name__)


def serve(cameras: list[Camera], host: str, port: int, token: str | None) -> None:
    """Returns once it is listening, and serves until the process ends."""
    routes, app = Routes(cameras), web.Application(middlewares=[guard(host, token)])
    app.on_response_prepare.append(_add_headers)
    app.router.add_get("/", routes.page)
    app.router.add_static("/page", PAGE)
    app.router.add_get("/status", routes.status)
    app.router.add_get("/healthz", routes.health)
    app.router.add_get("/metrics", make_aiohttp_handler(registry_of([camera.status for camera in cameras])))
    app.router.add_get("/previews/{name:.+}.jpg", routes.preview)
    app.router.add_get("/streams/{name:.+}.ts", routes.stream, allow_head=False)

    loop, runner = asyncio.new_event_loop(), web.AppRunner(app, access_log=None, handler_cancellation=True)
    logging.getLogger("aiohttp").setLevel(logging.CRITICAL)  # it logs a traceback for each request that is not HTTP
    loop.run_until_complete(runner.setup())
    site = web.TCPSite(runner, host, port)
    try:
        loop.run_until_complete(site.start())
    except OSError as error:
        raise DesnowError(f"cannot listen on {host}:{port}: {error.strerror}") from None
    in_background(loop.run_forever)
    log.info("The cameras' page is at %s", site.name)


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS)


class Routes:
    def __init__(self, cameras: list[Camera]) -> None:
        self._cameras = {camera.status.name: camera for camera in cameras}
        self._previews = {camera: Preview(camera) for camera in cameras}

    async def page(self, _: web.Request) -> web.FileResponse:
        return web.FileResponse(PAGE / "index.html")

    async def status(self, _: web.Request) -> web.Response:
        return web.json_response([camera.status.as_dict() for camera in self._cameras.values()])

    async def health(self, _: web.Request) -> web.Response:
        """An absent camera or server is no reason to restart desnow, so only the model counts."""
        models = {name: camera.status.parts["model"] for name, camera in self._cameras.items()}
        failures = {name: detail for name, (state, detail) in models.items() if state == "failed"}
        return web.json_response({"healthy": not failures, "failures": failures}, status=503 if failures else 200)

    async def preview(self, request: web.Request) -> web.Response:
        if (jpeg := await self._previews[self._camera(request)].next_jpeg()) is None:
            return web.Response(status=204)
        return web.Response(body=jpeg, content_type="image/jpeg")

    async def stream(self, request: web.Request) -> web.StreamResponse:
        """A reader that falls behind is cut off, and starts afresh when it returns."""
        camera, loop = self._camera(request), asyncio.get_running_loop()
        if len(camera.outputs) > MAX_VIEWERS:
            raise web.HTTPServiceUnavailable(text=f"This camera has {MAX_VIEWERS} readers already.")
        chunks: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()
        viewer = Viewer(partial(_queue_from_thread, loop, chunks))
        response = web.StreamResponse(headers={"Content-Type": "video/mp2t"})
        camera.outputs.add(viewer)
        try:
            await response.prepare(request)
            with suppress(TimeoutError, ConnectionError):
                while True:
                    made_s, chunk = await chunks.get()
                    async with asyncio.timeout_at(made_s + STALLED_S):
                        await response.write(chunk)
        finally:
            camera.outputs.discard(viewer)
            if request.transport:
                request.transport.abort()
        return response

    def _camera(self, request: web.Request) -> Camera:
        if (camera := self._cameras.get(request.match_info["name"])) is None:
            raise web.HTTPNotFound(text="There is no camera of that name.")
        return camera


def _queue_from_thread(
    loop: asyncio.AbstractEventLoop, chunks: asyncio.Queue[tuple[float, bytes]], data: bytes
) -> None:
    loop.call_soon_threadsafe(chunks.put_nowait, (loop.time(), bytes(data)))
