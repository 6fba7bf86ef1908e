from typing import Annotated

from typer import Option

from desnow.commands import options
from desnow.commands.console import progress_bar, summarise
from desnow.commands.folder import Batch, run_folder
from desnow.model.simulator.shots import Intensity, Shot
from desnow.model.simulator.weather import Lighting
from desnow.pipeline.encoder import Encoding
from desnow.pipeline.labels import Labels
from desnow.simulation import Simulation
from desnow.treatment import Task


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
    fps: Annotated[
        float, Option(min=0.1, max=1000, help="The rate of a sequence of images, or of a bag's topics.")
    ] = 10,
    frames: options.FolderFrames = "auto",
    clean: options.Clean = None,
    keep: options.Keep = None,
    png: options.Png = False,
    workers: options.Workers = 1,
    ray: options.Ray = None,
    codec: options.Codec = None,
    preset: options.Preset = None,
    crf: options.Crf = None,
    overwrite: options.Overwrite = False,
    quiet: options.Quiet = False,
) -> None:
    """Add simulated falling snow to the video, image, bag or folder IN, and write the result to OUT."""
    shot = Shot(
        intensity, lighting, wind, speed, exposure / 1000, aperture / 1000, view, noise, seed, lying, visibility
    )
    simulation, task = (
        Simulation(
            Encoding(codec, preset, crf), shot=shot, fps=fps, labels=Labels(tuple(clean or ()), tuple(keep or ()))
        ),
        Task(source, target, overwrite),
    )
    (batch := Batch(frames, png, workers, ray)).check(source.is_dir())
    if source.is_dir():
        run_folder(task, simulation, batch, None, quiet)
        return
    with progress_bar("Adding snow", quiet=quiet) as on_progress:
        outcome = simulation.run(task, on_progress)
    if not quiet:
        summarise(outcome, target)
