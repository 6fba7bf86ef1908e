from typing import Annotated

import numpy as np
from typer import Option

from desnow._version import __version__
from desnow.commands import options
from desnow.commands.console import progress_bar, summarise
from desnow.model.planes import Planes
from desnow.model.simulator.shots import Intensity, Shot, SnowMaker
from desnow.model.simulator.weather import Lighting
from desnow.pipeline.encoder import Encoding
from desnow.pipeline.job import Job, Steps, run_job
from desnow.pipeline.pictures import Picture
from desnow.pipeline.recording.writer import Writing


def command(
    source: options.Source,
    target: options.Target,
    intensity: Annotated[Intensity, Option(case_sensitive=False, help="How many flakes.")] = Shot.intensity,
    lighting: Annotated[Lighting, Option(case_sensitive=False, help="What lights the flakes.")] = Shot.lighting,
    wind: Annotated[float, Option(min=-40, max=40, help="To the right, in m/s.")] = Shot.wind_m_s,
    speed: Annotated[float, Option(min=-70, max=70, help="The camera's, forwards, in m/s.")] = Shot.camera_speed_m_s,
    exposure: Annotated[float, Option(min=0, max=100, help="In ms. Sets streaks' length.")] = 1000 * Shot.exposure_s,
    aperture: Annotated[float, Option(min=0, max=50, help="In mm. Blurs near flakes.")] = 1000 * Shot.aperture_m,
    view: Annotated[float, Option(min=5, max=100, help="The lens's angle, in degrees.")] = Shot.view_degrees,
    noise: Annotated[float, Option(min=0, max=50, help="Sensor noise, in 8-bit levels.")] = Shot.noise_levels,
    lying: Annotated[float, Option(min=0, max=1, help="How much snow has settled on the scene.")] = Shot.lying,
    visibility: Annotated[float | None, Option(min=10, help="In metres. Veils what is far. Default: no veil.")] = None,
    seed: Annotated[int, Option(min=0, help="The same seed gives the same flakes.")] = Shot.seed,
    codec: options.Codec = None,
    preset: options.Preset = None,
    crf: options.Crf = None,
    overwrite: options.Overwrite = False,
    quiet: options.Quiet = False,
) -> None:
    """Add simulated falling snow to the video or image IN, and write the result to OUT."""
    shot = Shot(
        intensity, lighting, wind, speed, exposure / 1000, aperture / 1000, view, noise, seed, lying, visibility
    )

    def steps(fps: float) -> Steps:
        make_snow = SnowMaker(shot, fps)

        def add_snow(picture: Picture) -> Picture:
            scene = picture.as_planes()
            return picture.corrected(Planes(*map(np.subtract, make_snow(scene), scene)))

        return {"simulate": add_snow}

    with progress_bar("Adding snow", quiet=quiet) as on_progress:
        writing, mark = Writing(Encoding(codec, preset, crf)), f"Simulated snow added by desnow {__version__}"
        outcome = run_job(Job(source, target, steps, writing, mark, overwrite=overwrite), on_progress)
    if not quiet:
        summarise(outcome, target)
