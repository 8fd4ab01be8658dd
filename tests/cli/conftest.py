import json
import shlex

import numpy as np
import pandas as pd
import pytest

from classicml.cli import main


class Shell:
    """Runs the command in this process, in an empty folder."""

    def __init__(self, capsys):
        self.capsys = capsys

    def run(self, line):
        status = main(shlex.split(line))
        return status, *self.capsys.readouterr()

    def text(self, line):
        status, out, error = self.run(line)
        assert status == 0, error
        return out

    def report(self, line):
        return json.loads(self.text(f"{line} --json"))

    def refusal(self, line):
        status, out, error = self.run(line)
        assert status != 0
        assert out == ""
        assert error.startswith("Error: ")
        assert error.count("\n") == 1
        return error


@pytest.fixture
def shell(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "120")
    return Shell(capsys)


@pytest.fixture
def people(shell):
    """A mixed table with missing numbers, which is also saved as people.csv."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "age": rng.integers(20, 70, 40).astype(float),
            "income": rng.normal(42_000, 9_000, 40).round(2),
            "job": rng.choice(["café owner", "cook", "pilot"], 40),
        }
    )
    merit = table.age / 15 + table.income / 9_000 + (table.job == "pilot") + rng.normal(size=40)
    table["plan"] = np.where(merit > merit.quantile(0.4), "Gold", "None")
    table.loc[[3, 9], "age"] = np.nan
    table.to_csv("people.csv", index=False)
    return table
