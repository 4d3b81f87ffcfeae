import json
import shutil
import subprocess
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import files_in, psnr, rows_of
from PIL import Image

from bfrffusion import Restorer
from bfrffusion.evaluation import metrics
from bfrffusion.evaluation.ablations import ROWS, ablations_among
from bfrffusion.media.picture import resize
from bfrffusion.models.compact.network import Compact, CompactSettings
from bfrffusion.models.format import save_model
from bfrffusion.training.presets import load_recipe

ODD = r"=50% & [x]_$1|\input{y}#~^<b>*"
ERRORS = {"a-ffhq": (2, 8), "a-pfhq": (4, 4), "b-ffhq": (8, 1), "b-pfhq": (16, 2)}


def write(path, pixels):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def decibels(error):
    return f"{20 * np.log10(255 / error):.2f}"


@pytest.fixture
def results(tmp_path, monkeypatch, no_hub):
    """Two sets of flat pairs, and four methods' results with known errors on each."""
    monkeypatch.chdir(tmp_path)
    for number, dataset in enumerate(("one", "two")):
        folders = {f"{dataset}/hq": 0, f"{dataset}/LQ": 1}
        folders |= {f"{method}/{dataset}": errors[number] for method, errors in ERRORS.items()}
        for folder, error in folders.items():
            for name in "xy":
                write(f"{folder}/{name}.png", np.full((32, 32), 100 + error, np.uint8))


@pytest.fixture
def compare(cli, results):
    return lambda *more: cli("compare", "-o", "out", "--metrics", "psnr", "--faces", 0, *more)


def lines_of(name):
    return Path("out", name).read_text(encoding="utf-8").splitlines()


def test_the_best_of_all_and_of_each_method_are_marked(compare):
    methods = [f"{name.upper().replace('-', '/')}={name}" for name in ERRORS]
    assert compare(*methods, "--test", "one", "--test", "Second set=two").status == 0
    assert lines_of("table-3-one.md")[4:] == [
        f"| Input | {decibels(1)} |",  # it is no method, so it cannot win
        f"| A/FFHQ | **{decibels(2)}** |",
        f"| A/PFHQ | <u>{decibels(4)}</u> |",
        f"| B/FFHQ | {decibels(8)} |",
        f"| B/PFHQ | {decibels(16)} |",
    ]
    assert rf"A & FFHQ & \textbf{{{decibels(2)}}} & {decibels(8)} \\" in lines_of("table-6.tex")
    rows = rows_of(Path("out/table-6.csv"))
    assert [row["best"] for row in rows] == [
        "one PSNR",
        "Second set PSNR",
        "one PSNR; Second set PSNR",
        "",
    ]
    assert float(rows[3]["Second set PSNR"]) == pytest.approx(20 * np.log10(255 / 2))
    *_, last = rows_of(Path("out/differences-one.csv"))
    assert (last["Method"], last["Minus"], last["worse"]) == ("B/PFHQ", "B/FFHQ", "PSNR")
    assert float(last["PSNR high"]) == pytest.approx(-6.02, abs=0.01)


def test_many_methods_are_compared_with_the_last(compare):
    assert compare(*(f"{n}=a-ffhq" for n in "abcde"), "z=b-ffhq", "--test", "one").status == 0
    assert [row["Method"] for row in rows_of(Path("out/differences-one.csv"))] == ["z"] * 6
    assert len(json.loads(Path("out/scores-one.json").read_text())["differences"]) == 21


def test_names_stay_text_and_an_edited_table_is_kept(compare):
    Path("a-ffhq").rename(ODD)
    shutil.rmtree("b-ffhq/two")
    arguments = ODD, "b-ffhq", "--test", "one", "--test", "two"
    assert compare(*arguments).status == 0
    assert rows_of(Path("out/table-6.csv"))[1]["Method"] == f"'{ODD}"
    assert lines_of("table-6.md")[-2].startswith(r"| =50% \& \[x\]\_\$1\|\\input{y}#\~^\<b\>\* |")
    assert lines_of("table-6.md")[-1].endswith("| n/a |")
    assert (
        r"=50\% \& {[}x{]}\_\$1\textbar{}\textbackslash{}input\{y\}\#"
        in lines_of("table-6.tex")[-5]
    )
    Path("out/table-6.tex").write_text("mine")
    assert "is kept as" in compare(*arguments).out
    assert [path.read_text() for path in Path("out").glob("*.kept*")] == ["mine"]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_report_compiles(compare):
    Path("a-ffhq").rename(ODD)
    methods = ODD, "[Müller]/1=b-ffhq", "[Müller]/2=b-pfhq"
    assert compare(*methods, "--test", "one", "--test", "A & b=two", "--faces", 1).status == 0
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "report.tex"]
    done = subprocess.run(command, cwd="out", capture_output=True, text=True, errors="replace")
    assert (done.returncode, Path("out/report.pdf").stat().st_size > 10**4) == (0, True), (
        done.stdout
    )


def test_a_figure_shows_each_face_and_its_details_pixel_for_pixel(compare, astronaut):
    for folder, face in {"one/LQ": astronaut[::-1], "a-ffhq/one": astronaut[:, ::-1]}.items():
        write(f"{folder}/y.png", face.copy())
    write("one/hq/y.png", astronaut)
    choice = "--show", "y.png", "--detail", "0,0,64", "--detail", "100,300,128"
    assert compare("a-ffhq", "--test", "one", *choice).status == 0
    figure = np.array(Image.open("out/figure-one.png").convert("RGB"))
    assert figure.shape[1] == 3 * 524 - 12
    assert (figure[70:290, 524 : 524 + 512] == astronaut[70:290, ::-1]).all()
    detail = figure[512:768, -256:][4:-4:2, 4:-4:2]
    assert (detail == astronaut[300:428, 100:228][2:-2, 2:-2]).all()


@pytest.mark.slow
def test_models_and_ablation_runs_are_restored_and_scored_once(cli, results, portrait, monkeypatch):
    for name, face in {"x": portrait, "y": portrait[:, ::-1]}.items():
        write(f"set/hq/{name}.png", face := resize(face.copy(), (512, 512)))
        write(f"set/lq/{name}.jpg", cv2.GaussianBlur(face, (0, 0), 2))
    shutil.copytree("set/lq", "wild")
    for preset in "paper", "paper-c":  # any model will do beside the recipe
        model = Compact(CompactSettings(side=64, widths=(8, 8, 8)))
        save_model(model, Path(preset, "model.safetensors"))
        recipe = load_recipe(preset).model_dump(mode="json")
        Path(preset, "run.json").write_text(json.dumps({"recipe": recipe}))
    monkeypatch.setattr(metrics.Unreality, "load", fake_textures)
    common = (
        "-o",
        "out",
        "--test",
        "set",
        "--test",
        "wild",
        "--faces",
        0,
        "P/1=paper",
        "P/2=paper-c",
    )
    call = cli("compare", *common, "compact")
    assert (call.status, "Going on without lpips, fid, deg, lmd, dino." in call.err) == (0, True)

    restorer = Restorer.load(exact=True)
    faces = {n: restorer.restore(f"set/lq/{n}.jpg", aligned=True).after.pixels for n in "xy"}
    expected = np.mean([psnr(faces[n], Image.open(f"set/hq/{n}.png")) for n in "xy"])
    assert float(rows_of(Path("out/table-3-set.csv"))[3]["PSNR"]) == pytest.approx(expected)
    assert list(rows_of(Path("out/table-4.csv"))[0])[:2] == ["Method", "Unreality"]
    assert [row["Training"] for row in rows_of(Path("out/table-7.csv"))] == ["1", "2"]
    configurations = [row["Configuration"] for row in rows_of(Path("out/table-5.csv"))]
    assert configurations == ["(c) replace with ResBlock", "(k) full method"]

    before = files_in("out")
    for owner, work in (
        (Compact, "_restore"),
        (metrics.Metric, "describe"),
        (metrics.Unreality, "describe"),
    ):
        monkeypatch.setattr(owner, work, lambda *_: pytest.fail("this was done before"))
    assert (cli("compare", *common, "compact").status, files_in("out")) == (0, before)
    assert cli("compare", *common, "Renamed=compact").status == 0
    call = cli("compare", *common, "compact", "--seed", 1)
    assert (call.status, "pass --overwrite" in call.err) == (1, True)


def fake_textures(metric, *_):
    metric.model = lambda faces: np.resize(faces[0][::8, ::8] / 255, (1, 6, 1536))
    metric.network = metrics.Provenance("textures", "0", published=True)


def test_runs_are_recognised_as_rows_of_table_v(tmp_path):
    def run(preset, *changes):
        (folder := tmp_path / "".join([preset, *changes])).mkdir()
        recipe = load_recipe(preset, changes).model_dump(mode="json")
        (folder / "run.json").write_text(json.dumps({"recipe": recipe}))
        return str(folder)

    runs = {row: run("paper" if row == "k" else f"paper-{row}") for row in ROWS}
    assert ablations_among(runs | {"other": run("compact")}) == {row: row for row in ROWS}
    assert ablations_among({"k": runs["k"], "reseeded": run("paper", "seed=1")}) == {}
    small = {"k": run("paper-small"), "e": run("paper-small", "model.prompt=timeless")}
    assert ablations_among(small) == {"k": "k", "e": "e"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("compact --test one", "must have that size"),
        ("a-ffhq X=b-ffhq X=b-pfhq --test one", "Two methods are called 'X'"),
        ("a-ffhq --test one --test a-ffhq/one", "Two data sets"),
        ("a-ffhq --test one --test two --reference one/hq", "takes NAME=PATH"),
        ("one/hq --test one --test two", "holds no model, nor a folder"),
        ("a-ffhq --test one --show z", "No test set has z"),
        ("a-ffhq --test one --detail 500,0,64", "LEFT,TOP,SIDE"),
        ("a-ffhq --test one -o one/hq/out", "inside the test set"),
        ("a-ffhq --test one/LQ", "add --reference"),
        ("a-ffhq --test nowhere", "no such folder"),
        ("nowhere --test one", "no such model file"),
        ("one --test one", "has no result for x, y"),
    ],
)
def test_wrong_calls_are_refused_before_any_work(compare, arguments, message):
    call = compare(*arguments.split())
    assert (bool(call.status), message in call.err, Path("out").exists()) == (True, True, False)
