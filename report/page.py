"""report.html: one file with no scripts and no links to others, made from whatever a run holds so far."""

from base64 import b64encode
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ..search.findings import Findings
from ..settings.files import read_json, replacing
from ..settings.run import Run
from ..settings.schema import Settings
from . import charts
from .diagram import pyramid_diagram

SHOWN = 10
MEDIA = {".jpg": "image/jpeg", ".png": "image/png"}


def _embedded(content: bytes, media: str = "image/svg+xml") -> str:
    return f"data:{media};base64,{b64encode(content).decode()}"


def _search(found: Findings) -> dict[str, Any]:
    drawn = {"best": charts.best_so_far, "controller": charts.controller_progress}
    if found.limits.costs and any(found.boards.values()):
        drawn["front"] = charts.fronts
    winner = found.results[0].genotype if found.results else None
    return found.summary(SHOWN) | {
        "charts": {name: _embedded(chart(found)) for name, chart in drawn.items()},
        "winner": winner,
        "diagram": winner and pyramid_diagram(winner),
    }


def _evaluation(folder: Path) -> dict[str, Any]:
    samples = sorted((folder / "samples").glob("*.jpg"))
    plots = [path for name in ("precision_recall.png",) if (path := folder / name).exists()]
    return read_json(folder / "metrics.json") | {
        "samples": [_embedded(path.read_bytes(), MEDIA[path.suffix]) for path in samples],
        "plots": [_embedded(path.read_bytes(), MEDIA[path.suffix]) for path in plots],
    }


def _newer(path: Path, model: Path) -> bool:
    """An evaluation or an export that is older than the model describes another one."""
    return path.exists() and model.exists() and path.stat().st_mtime >= model.stat().st_mtime


def write_report(run: Run, settings: Settings) -> dict[str, Any] | None:
    """Returns the verdict."""
    found = Findings(run, settings)
    search = _search(found) if found.records else None
    history = read_json(run.training_history) if run.training_history.exists() else []
    folders = (run.folder / "eval" / split for split in ("test", "val"))
    evaluated = next((folder for folder in folders if _newer(folder / "metrics.json", run.model)), None)
    exported = run.onnx.with_suffix(".export.json")
    templates = FileSystemLoader(Path(__file__).with_name("templates"))
    environment = Environment(loader=templates, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    page = environment.get_template("report.html").render(
        name=Path(settings.data.path).name if settings.data.path else "synthetic scenes",
        settings=settings,
        titles=charts.TITLES,
        search=search,
        history=history,
        curves=history and _embedded(charts.training_curves(history)),
        evaluation=evaluated and _evaluation(evaluated),
        export=read_json(exported) if _newer(exported, run.model) else None,
    )
    with replacing(run.report) as partial:
        partial.write_text(page, encoding="utf-8")
    return search and search["verdict"]
