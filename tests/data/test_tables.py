"""Parameters from a CSV file."""

import numpy as np
import pytest
from made_data import names, waves

from litepde import open_dataset
from litepde.data.matching import open_like
from litepde.errors import DataError

U = waves()


@pytest.fixture
def runs(tmp_path):
    for run, number in enumerate((1, 2, 10)):
        np.save(tmp_path / f"run_{number}.npy", U[run : run + 1])
    return tmp_path


def column(data, name="Re"):
    return [trajectory.parameters()[names(data.schema.parameters).index(name)] for trajectory in data]


@pytest.mark.parametrize(
    "text",
    [
        "file,Re,g\nrun_10.npy,300,9.8\nrun_1.npy,100,9.8\nrun_2.npy,200,9.8\nrun_3.npy,7,1\n",
        "\ufeffRe;name;g;who\r\n3e2;run_10;9.8;Ann\r\n\r\n100; RUN_1 ;9.8;Bo\r\n200;./run_2.npy;9.8;Cy\r\n;;;\r\n",
        "Run ID\tRe\tg\n2\t200\t9.8\n001\t100\t9.8\n10\t300\t9.8",
        ",case,Re,g\n0,run_1,100,9.8\n1,run_2,200,9.8\n2,run_10,300,9.8\n",
    ],
)
def test_rows_are_matched_by_name_or_number(runs, text):
    (runs / "sweep.csv").write_bytes(text.encode())
    data = open_dataset(runs)
    assert (names(data.schema.parameters), column(data), data.schema.constants) == (["Re"], [100, 200, 300], {"g": 9.8})
    assert column(open_like(data.schema, runs / "run_2.npy", table=runs / "sweep.csv")) == [200]
    assert open_dataset(runs, table="none").schema.parameters == ()


def test_folders_of_frames_and_a_parameter_in_the_name(tmp_path):
    for run, at in np.ndindex(3, 9):
        (folder := tmp_path / f"Re{run + 1}00").mkdir(exist_ok=True)
        np.save(folder / f"frame{at}.npy", U[run, at])
    for text in ("Re,Pr\n300,3\n200,2\n100,1\n", "folder,Pr\nRe300/,3\nRe200/,2\nRe100/,1\n"):
        (tmp_path / "sweep.csv").write_text(text)
        assert column(open_dataset(tmp_path), "Pr") == [1, 2, 3]


def test_one_file_takes_its_rows_in_order(tmp_path):
    (table := tmp_path / "a.csv").write_text("Re\n100\n200\n300\n")
    assert column(open_dataset(U, table=table)) == [100, 200, 300]
    with pytest.raises(DataError, match=r"3 rows .* holds 2 trajectories"):
        open_dataset(U[:2], table=table)


def test_a_log_is_not_taken_for_the_table(runs):
    (runs / "log.csv").write_text("step,residual\n1,0.1\n2,0.01\n10,0.001\n")
    data = open_dataset(runs)
    assert data.schema.parameters == ()
    assert any("Ignored log.csv" in note for note in data.notes)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("run,Re\n0,1\n1,2\n2,3\n", r"no row for .*run_10"),
        ("run;Re\n1;0,5\n2;0,25\n10;1\n", r"Re is '0,5' for 1"),
        ("run,Re\n1,5\n2,\n10,1\n", r"Re is '' for 2"),
        ("run,Re\n1,5\n1,6\n2,7\n10,1\n", r"2 rows for .*run_1.npy"),
        ("run,Re,Re\n1,5,6\n", "a heading twice"),
        ("Re,Pr\n1,2\n3,4\n5,6\n", "No column"),
        ("", "cannot be read|no rows"),
    ],
)
def test_a_table_that_cannot_be_trusted_is_refused(runs, text, message):
    (runs / "parameters.csv").write_text(text)
    with pytest.raises(DataError, match=message):
        open_dataset(runs)


def test_one_column_beside_the_index_that_pandas_writes(tmp_path):
    (tmp_path / "sweep.csv").write_text(",Re\n0,100\n1,200\n2,300\n")
    data = open_dataset(U, table=tmp_path / "sweep.csv")
    assert (names(data.schema.parameters), column(data)) == (["Re"], [100, 200, 300])
