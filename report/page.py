"""report.html: one file with no scripts and no links to others, made from whatever a run holds so far."""

from base64 import b64encode
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ..common.errors import UserError
from ..common.files import read_json, replacing
from ..common.hashing import file_digest
from ..common.units import figure_of, headline, points
from ..search.findings import Findings
from ..settings.run import Run
from ..settings.schema import Settings
from ..space import to_genotype
from . import charts
from .diagram import pyramid_diagram
from .wording import against_baseline

SHOWN = 10


def _embedded(content: bytes, media: str = "image/svg+xml") -> str:
    return f"data:{media};base64,{b64encode(content).decode()}"


def _search(found: Findings) -> dict[str, Any]:
    sampled = any(record.sample is not None for record in found.records)
    drawn = {"best": charts.best_so_far, "controller": charts.controller_progress} if sampled else {}
    if found.limits.costs and any(len(board) > 1 for board in found.boards.values()):
        drawn["front"] = charts.fronts
    winner = found.result.architecture if found.result else None
    return found.summary(SHOWN) | {
        "charts": {name: _embedded(chart(found)) for name, chart in drawn.items()},
        "winner": winner,
        "diagram": winner and pyramid_diagram(winner),
    }


def _about(model: str | None, path: Path, key: str) -> dict[str, Any] | None:
    """The JSON file, unless it describes another model, or other data or settings than the run's."""
    document = read_json(path) if model and path.exists() else {}
    return document if model and document.get(key) == model and document.get("own", True) else None


def _evaluation(model: str | None, folder: Path) -> dict[str, Any] | None:
    def pictures(pattern: str, media: str) -> list[str]:
        return [_embedded(path.read_bytes(), media) for path in sorted(folder.glob(pattern))]

    metrics = _about(model, folder / "metrics.json", "model_sha256")
    if not metrics:
        return None
    drawn = {kind: pictures(f"{kind}/*.jpg", "image/jpeg") for kind in ("samples", "worst")}
    unstated = dict.fromkeys(["interval", "precision", "recall", "like_training"])  # by release 0.2
    drawn["crops"] = pictures("worst_crops.jpg", "image/jpeg")
    return unstated | metrics | drawn | {"plots": pictures("precision_recall.png", "image/png")}


def write_report(
    run: Run, settings: Settings, found: Findings, history: list[dict[str, Any]], advice: str | None
) -> dict[str, Any] | None:
    """Returns the verdict of the search's screening."""
    if run.report.exists() and b"<title>nasfcos: " not in run.report.read_bytes():
        raise UserError(f"{run.report} is not a report of nasfcos, and would be replaced. Move it first.")
    search = _search(found) if found.records else None
    state = read_json(run.training_state) if run.training_state.exists() else {}
    trained = state.get("genotype")
    model = file_digest(run.model) if run.model.exists() else None
    comparison = _about(model, run.comparison, "model_sha256")
    templates = FileSystemLoader(Path(__file__).with_name("templates"))
    environment = Environment(loader=templates, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.globals["points"] = environment.filters["points"] = points
    environment.globals |= {"headline": headline, "figure_of": figure_of}
    page = environment.get_template("reader.html" if "alphabet" in (trained or {}) else "report.html").render(
        name=" and ".join(Path(path).name for path in settings.data.paths) or "synthetic scenes",
        settings=settings,
        stages=found.stages,
        search=search,
        history=history,
        advice=advice,
        is_the_result=bool(search and found.result and trained == to_genotype(found.result.architecture)),
        comparison=comparison,
        outcome=comparison and against_baseline(comparison),
        curves=history and _embedded(charts.training_curves(history)),
        evaluation=_evaluation(model, run.folder / "eval" / "test") or _evaluation(model, run.folder / "eval" / "val"),
        export=_about(model, run.export, "source_sha256"),
    )
    with replacing(run.report) as partial:
        partial.write_text(page, encoding="utf-8")
    return search and search["verdict"]
