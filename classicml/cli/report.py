"""The report of a fit, laid out for a terminal."""

from typing import Any

from classicml.cli.request import MODELS
from classicml.cli.terminal import counted, listed, table

Facts = dict[str, Any]

# Longer tables show only their most telling lines. --json has them all.
MOST_LINES, MOST_TRIALS = 40, 5
STEPS = {
    "standardise": "standardised",
    "range": "divided by its range",
    "encode": "one 0/1 column each",
    "match": "compared for equality",
}


def as_text(report: Facts) -> list[str]:
    scores = _validation(report["cross_validation"]) if report["cross_validation"] else []
    sections = _data(report), _columns(report["columns"]), scores, _fit(report), written(report)
    return [line for section in sections if section for line in ("", *section)][1:]


def _number(value: Any, digits: int = 4) -> str:
    if not isinstance(value, float):
        return "none" if value is None else str(value)
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e12 else f"{value + 0:.{digits}g}"


def _setting(parameters: Facts) -> str:
    return ", ".join(f"{name} {_number(value)}" for name, value in parameters.items())


def _counts(counts: dict[str, int]) -> str:
    return listed((f"{name} ({count:,})" for name, count in counts.items()), most=12)


def _shortened(rows: list[list[Any]], most: int, noun: str) -> list[str]:
    rest = len(rows) - most
    return table(rows) if rest <= 1 else [*table(rows[:most]), f"({rest:,} more {noun} in --json.)"]


def _data(report: Facts) -> list[str]:
    data, target = report["data"], report["target"]
    rows = [["rows", f"{data['rows']:,}"]]
    if (data["header_line"] or 0) > 1:
        rows.append(["header", f"on line {data['header_line']}; the lines above it are skipped"])
    for key, why in ("lines_without_target", "with no target"), ("total_lines", "of totals"):
        if lines := data[key]:
            rows.append(["dropped", f"{counted(len(lines), 'row')} {why}: line {listed(lines)}"])
    if "classes" in target:
        rows.append(["target", f"{target['name']}, with the classes {_counts(target['classes'])}"])
    else:
        rows.append(["target", f"{target['name']}, a regression; mean {_number(target['mean'])}"])
    return [data["file"], *table(rows)]


def _columns(columns: list[Facts]) -> list[str]:
    """Columns that are treated alike share a line."""
    groups: dict[tuple[str, str], list[str]] = {}
    for column in columns:
        groups.setdefault((column["type"], _treatment(column)), []).append(column["name"])
    rows = [[listed(names, MOST_LINES), *treatment] for treatment, names in groups.items()]
    return ["Columns", *table(rows)]


def _treatment(column: Facts) -> str:
    if column["type"] == "dropped":
        return column["reason"]
    notes = [STEPS[step] for step in column["steps"] if step in STEPS] or ["as they are"]
    if "categories" in column:
        notes.insert(0, listed(filter(None, column["categories"])))
        filled = "a category of their own"
    else:
        notes = [f"in {column['unit']}", *notes] if column["unit"] else notes
        filled = "given the mean" if "impute" in column["steps"] else "skipped in distances"
    return "; ".join(notes + [f"{column['missing']:,} missing, {filled}"] * bool(column["missing"]))


def _score(trial: Facts) -> str:
    return trial.get("refused") or f"{_number(trial['score'])} ± {_number(trial['std_error'], 2)}"


def _validation(found: Facts) -> list[str]:
    classifies, trials = found["measure"] == "accuracy", found["trials"]
    title = f"Cross-validation in {found['folds']} folds, ± one standard error"
    chosen = f", the best of {len(trials)} settings" if len(trials) > 1 else ""
    rows = [[found["measure"], _score(found) + chosen]]
    if found["nested"]:
        rows.append(["nested", f"{_score(found['nested'])}, without the luck of picking the best"])
    guess = "the largest class" if classifies else "the mean"
    rows.append(["baseline", f"{_number(found['baseline'])}, by always predicting {guess}"])
    if not chosen:
        return [title, *table(rows)]
    scored = [trial for trial in trials if "score" in trial]
    scored.sort(key=lambda trial: float(f"{trial['score']:.12g}"), reverse=classifies)
    ranked = scored + [trial for trial in trials if "refused" in trial]
    tried = [[_setting(trial["parameters"]), _score(trial)] for trial in ranked]
    return [title, *table(rows), "", "Best first", *_shortened(tried, MOST_TRIALS, "settings")]


def _fit(report: Facts) -> list[str]:
    fit, name = report["fit"], MODELS[report["model"]].title
    if "k" in fit:
        return [f"{name}: {_setting(fit)}"]
    title, programs = f"{name}: {_setting(report['parameters'])}".strip(": "), fit["programs"]
    rows = [["kernel", _setting(first["kernel"])]] if "kernel" in (first := programs[0]) else []
    lines, by_class = fit["support_lines"], _counts(fit["support_vectors"])
    where = f"; on lines {listed(lines, 10)}" if lines else ""
    rows.append(["support vectors", f"{len(lines):,}{by_class and ': '}{by_class}{where}"])
    worst = {name: max(p["certificate"][name] for p in programs) for name in ("violation", "gap")}
    proof = ", ".join(f"{name} {value:.0e}" for name, value in worst.items())
    proof += f" ({listed(sorted({program['solver'] for program in programs}))})"
    if len(programs) > 1:
        pairs = [["+1", "-1", "margin M", "support", "errors"]]
        for each in programs:
            sides = each["positive"], each["negative"] or "the rest"
            pairs.append([*sides, _margin(each), each["support_vectors"], each["errors"]])
        rows.append(["worst certificate", proof])
        return [title, *table(rows), "", *_shortened(pairs, MOST_LINES + 1, "programs")]
    if "positive" in first:
        rows.append(["margin M", _margin(first)])
        rows.append(["budget (total slack)", _number(first["budget"])])
        rows.append(["equivalent cost", _number(first["cost"])])
    if "tube" in first:
        rows.append(["tube", f"± {_number(first['tube'])}"])
    else:
        rows.append(["training errors", f"{first['errors']:,}"])
    rows.append(["certificate", proof])
    if "by_class" in first:
        rows.append(["coefficients", "for each class, in --json"])
    return [title, *table(rows), *(_coefficients(first) if "intercept" in first else [])]


def _margin(program: Facts) -> str:
    margin = program.get("margin", "lost in rounding")
    return "infinite (w = 0)" if margin is None else _number(margin)


def _coefficients(program: Facts) -> list[str]:
    terms = sorted(program["coefficients"], key=lambda term: -float(f"{abs(term['w']):.6g}"))
    title, units = "Coefficients, largest first", {"w": "w"}
    if "positive" in program:
        title += f"; a positive one favours {program['positive']}"
        units = {"beta": "β (length 1)", "w": "w (margin at ±1)"}
    rows = [["", *units.values(), "w in the file's units"]]
    for term in program["intercept"], *terms:
        category = f" = {term['category'] or '(missing)'}" if "category" in term else ""
        values = (_number(term[unit]) for unit in (*units, "raw"))
        rows.append([term.get("column", "(intercept)") + category, *values])
    return ["", title, *_shortened(rows, MOST_LINES + 1, "coefficients")]


def gaps(found: Facts) -> str:
    """What new rows lack, or hold that the training rows lacked."""
    notes = {
        "Missing numbers": _counts(found["missing"]),
        "Categories that match no training row": _counts(found["unseen"]),
        "Indices that no training row has are ignored": listed(found["new_indices"]),
    }
    return "".join(f" {title}: {items}." for title, items in notes.items() if items)


def written(report: Facts) -> list[str]:
    """The files that were written."""
    lines = []
    if found := report.get("predictions"):
        text = f"Wrote {counted(found['rows'], 'row')} to {found['file']}, with the predictions in "
        text += f"the column {found['column']!r}.{gaps(found)}"
        if found["escaped"]:
            text += f" An apostrophe keeps {counted(found['escaped'], 'cell')} from being run."
        lines.append(text)
    verbs = {"plot": "Drew", "saved": "Saved the model as"}
    return lines + [f"{verb} {report[key]}." for key, verb in verbs.items() if key in report]
