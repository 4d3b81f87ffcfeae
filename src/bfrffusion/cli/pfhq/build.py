"""`bfrffusion pfhq build`: every stage in turn."""

from pathlib import Path
from typing import Annotated

from typer import Option

from bfrffusion.cli.console import say, tracked
from bfrffusion.cli.options import ArcFaceFile, Steps
from bfrffusion.cli.pfhq import balancing, generation, options
from bfrffusion.cli.train import train
from bfrffusion.errors import UsageError, needs_extra
from bfrffusion.models.registry import FACE_PARSER, REGISTRY
from bfrffusion.options import Sampling


def build(
    output: options.Folder,
    budget: Annotated[int, Option(min=1, help="The most faces to generate.")],
    real_faces: Annotated[
        Path | None, Option(help="Aligned faces to train on, whose look-alikes are dropped.")
    ] = None,
    real_maps: Annotated[Path | None, Option(help="Their maps. Default: parse them.")] = None,
    map_model: Annotated[str | None, Option(help="Default: train one by --map-recipe.")] = None,
    face_model: Annotated[str | None, Option(help="Default: train one by --face-recipe.")] = None,
    map_recipe: Annotated[str, Option(help="A preset or a TOML file.")] = "pfhq-maps",
    face_recipe: Annotated[str, Option(help="A preset or a TOML file.")] = "pfhq-controlnet",
    train_per_group: options.TrainPerGroup = options.TRAIN_PER_GROUP,
    test_per_group: options.TestPerGroup = options.TEST_PER_GROUP,
    min_sharpness: options.MinSharpness = options.MIN_SHARPNESS,
    min_angle: options.MinAngle = options.MIN_ANGLE,
    allow_unbalanced: options.AllowUnbalanced = False,
    seed: Annotated[int, Option(min=0, max=2**62, help="The first map's; the rest count up.")] = 0,
    steps: Steps = Sampling.steps,
    parser: options.Parser = FACE_PARSER,
    fairface: options.FairFaceFile = None,
    arcface: ArcFaceFile = None,
) -> None:
    """Run every stage, until all groups are full or the budget is spent. It resumes."""
    if not (real_faces or (map_model and face_model)):
        raise UsageError("Give --real-faces to train on, or both --map-model and --face-model.")
    if any(real and real.resolve() in output.resolve().parents for real in (real_faces, real_maps)):
        raise UsageError("The data set cannot lie inside the folder that it is trained on.")
    with needs_extra("pfhq"):
        from bfrffusion.pfhq.build import Builder
        from bfrffusion.pfhq.generate import FaceSampler, MapSampler
        from bfrffusion.pfhq.layout import check_folder
        from bfrffusion.pfhq.select import Rules, Selection
        from bfrffusion.training.presets import load_recipe

    # Whatever can fail does so before days of training.
    rules = Rules(train_per_group, test_per_group, min_sharpness, min_angle)
    steps = Sampling(steps=steps).steps
    for recipe in (map_recipe, face_recipe):
        load_recipe(recipe)
    check_folder(output)
    processes, work = options.process_group("auto"), output / "work"
    classifier, provenance = REGISTRY["fairface"].load(fairface, processes.device)
    maps = MapSampler(map_model, steps, processes) if map_model else None
    faces = FaceSampler(face_model, steps, processes) if face_model else None
    real = (
        balancing.real_people(real_faces, arcface, "auto", min_angle) if processes.is_main else None
    )

    if real_faces and not (maps and faces):
        if not real_maps:
            generation.parse(real_faces, real_maps := work / "real-maps", parser)
        if not faces:  # first, since it needs more that can be missing
            train(face_recipe, real_faces, work / "face-model", real_maps)
        if not maps:
            train(map_recipe, real_maps, work / "map-model")
    maps = maps or MapSampler(str(work / "map-model"), steps, processes)
    faces = faces or FaceSampler(str(work / "face-model"), steps, processes)

    builder = Builder(maps, faces, classifier, processes, work)
    with Selection(rules, real) as selection:
        for made in builder.fill(selection, range(seed, seed + budget), tracked):
            if processes.is_main:
                lacking = sum(selection.shortfalls().values())
                progress = f"{made:,} of at most {budget:,} faces made; {lacking:,} places to fill."
                say(f"{progress} {balancing.passed_over(selection)}")
    if processes.is_main:
        labels = f"FairFace's guesses, by {provenance}"
        balancing.deliver(selection, builder.faces_folder, output, labels, allow_unbalanced)
        balancing.pair(output, seed)
