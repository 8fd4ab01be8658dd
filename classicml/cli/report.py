"""The report of a fit, laid out for a terminal."""

from typing import Any

from classicml.cli.parameters import MODELS
from classicml.cli.terminal import counted, listed, paragraph, table

Facts = dict[str, Any]

# Longer tables show only their most telling lines. --json has them all.
MOST_LINES, MOST_TRIALS = 40, 5
# A coefficient below this share of the largest is rounding error, and is shown as 0.
ROUNDING = 1e-12
STEPS = {
    "standardise": "standardised",
    "range": "divided by its range",
    "encode": "one 0/1 column each",
    "match": "compared for equality",
}


def as_text(report: Facts) -> list[str]:
    sections = [_data(report), _columns(report["columns"])]
    if report["cross_validation"]:
        sections.append(_validation(report["cross_validation"]))
    sections += [_fit(report), written(report)]
    return [line for section in sections if section for line in ("", *section)][1:]


def _number(value: Any, digits: int = 4) -> str:
    if not isinstance(value, float):
        return "none" if value is None else str(value)
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e12 else f"{value + 0:.{digits}g}"


def _level(name: str) -> str:
    """Quote a class or a category that would otherwise read as two in a list."""
    return f'"{name}"' if "," in name else name


def _setting(parameters: Facts) -> str:
    return ", ".join(f"{name} {_number(value)}" for name, value in parameters.items())


def _counts(counts: dict[str, int]) -> str:
    return listed((f"{_level(name)} ({count:,})" for name, count in counts.items()), most=12)


def _shortened(rows: list[list[Any]], most: int, noun: str) -> list[list[Any]]:
    rest = len(rows) - most
    return rows if rest <= 1 else [*rows[:most], [f"({rest:,} more {noun} are in --json.)"]]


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
    return table([[data["file"]], *rows])


def _columns(columns: list[Facts]) -> list[str]:
    """Columns that are treated alike share a line."""
    groups: dict[tuple[str, str], list[str]] = {}
    for column in columns:
        groups.setdefault((column["type"], _treatment(column)), []).append(column["name"])
    rows = [[listed(names, MOST_LINES), *treatment] for treatment, names in groups.items()]
    return table([["Columns"], *rows], most=60)


def _treatment(column: Facts) -> str:
    if column["type"] == "dropped":
        return column["reason"]
    notes = [STEPS[step] for step in column["steps"] if step in STEPS] or ["as they are"]
    if "categories" in column:
        notes.insert(0, listed(_level(name) for name in column["categories"] if name))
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
    rows = [[title], [found["measure"], _score(found) + chosen]]
    if found["nested"]:
        rows.append(["nested", f"{_score(found['nested'])}, without the luck of picking the best"])
    guess = "the largest class" if classifies else "the mean"
    rows.append(["baseline", f"{_number(found['baseline'])}, by always predicting {guess}"])
    if not chosen:
        return table(rows)
    scored = [trial for trial in trials if "score" in trial]
    scored.sort(key=lambda trial: float(f"{trial['score']:.12g}"), reverse=classifies)
    ranked = scored + [trial for trial in trials if "refused" in trial]
    tried = [[_setting(trial["parameters"]), _score(trial)] for trial in ranked]
    return [*table(rows), "", *table([["Best first"], *_shortened(tried, MOST_TRIALS, "settings")])]


def _fit(report: Facts) -> list[str]:
    fit, name = report["fit"], MODELS[report["model"]].title
    if "k" in fit:
        return paragraph(f"{name}: {_setting(fit)}")
    title, programs = f"{name}: {_setting(report['parameters'])}".strip(": "), fit["programs"]
    lines = fit["support_lines"]
    parts = _counts(fit["support_vectors"]), f"on lines {listed(lines, 10)}" if lines else ""
    support = f"{len(lines):,}: {'; '.join(filter(None, parts))}"
    rows = [["support vectors", support.removesuffix(": ")]]
    if len(programs) > 1:
        header = ["+1", "-1", "margin M", "support", "errors", "violation", "gap"]
        pairs = _shortened([_pair(program) for program in programs], MOST_LINES, "programs")
        rows.append(["solver", listed({program["solver"]: 0 for program in programs})])
        return [*table([[title], *rows]), "", *table([header, *pairs])]
    (program,) = programs
    if "positive" in program:
        rows += [
            ["margin M", _margin(program)],
            ["budget (total slack)", _number(program["budget"])],
            ["equivalent cost", _number(program["cost"])],
        ]
    if "tube" in program:
        rows.append(["tube", f"± {_number(program['tube'])}"])
    else:
        rows.append(["training errors", f"{program['errors']:,}"])
    proof = ", ".join(f"{name} {value:.0e}" for name, value in program["certificate"].items())
    rows.append(["certificate", f"{proof} ({program['solver']})"])
    if "kernel" in program:
        return table([[title], ["kernel", _setting(program["kernel"])], *rows])
    if "by_class" in program:
        return table([[title], *rows, ["coefficients", "for each class, in --json"]])
    return [*table([[title], *rows]), "", *_coefficients(program)]


def _margin(program: Facts) -> str:
    if "margin" not in program:
        return "lost in rounding"
    return "infinite (w = 0)" if program["margin"] is None else _number(program["margin"])


def _pair(program: Facts) -> list[Any]:
    sides = program["positive"], program["negative"] or "the rest"
    proof = (f"{value:.0e}" for value in program["certificate"].values())
    return [*sides, _margin(program), program["support_vectors"], program["errors"], *proof]


def _coefficients(program: Facts) -> list[str]:
    terms = sorted(program["coefficients"], key=lambda term: -float(f"{abs(term['w']):.6g}"))
    units = {"beta": "β (length 1)", "w": "w (margin at ±1)", "raw": "w in the file's units"}
    title = "Coefficients, largest first"
    if "positive" in program:
        title += f"; a positive one favours {program['positive']}"
    else:
        units = {"w": "w", "raw": units["raw"]}
    noise = ROUNDING * abs(terms[0]["w"])
    terms.insert(0, program["intercept"])
    if all(abs(term["raw"] - term["w"]) <= noise for term in terms):
        del units["raw"]

    def line(term: Facts) -> list[str]:
        category = f" = {term['category'] or '(missing)'}" if "category" in term else ""
        values = (0 if max(abs(term["w"]), abs(term["raw"])) < noise else term[u] for u in units)
        return [term.get("column", "(intercept)") + category, *map(_number, values)]

    rows = _shortened([line(t) for t in terms], MOST_LINES, "coefficients")
    return table([[title], ["", *units.values()], *rows])


def gaps(found: Facts) -> str:
    """What new rows lack, or hold that the training rows lacked."""
    notes = {
        "Missing numbers": _counts(found["missing"]),
        "Categories that match no training row": _counts(found["unseen"]),
        "Indices that no training row has are ignored": listed(found["new_indices"]),
    }
    return "".join(f" {title}: {items}." for title, items in notes.items() if items)


def written(report: Facts) -> list[str]:
    lines = []
    if found := report.get("predictions"):
        text = f"Wrote {counted(found['rows'], 'row')} to {found['file']}, with the predictions in "
        text += f"the column {found['column']!r}.{gaps(found)}"
        if found["escaped"]:
            text += f" An apostrophe keeps {counted(found['escaped'], 'cell')} from being run."
        lines += paragraph(text)
    for key, verb in ("plot", "Drew"), ("saved", "Saved the model as"):
        lines += paragraph(f"{verb} {report[key]}.") if key in report else []
    return lines
