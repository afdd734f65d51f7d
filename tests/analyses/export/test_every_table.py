import json

import pandas as pd
import pyreadstat
import pytest
from groupscore.analyses.export.export import PUBLIC_TABLES, TABLES
from support.studies import Simulated, through_csv

# These need a study of another kind, and are exported where that is tested.
ELSEWHERE = (*PUBLIC_TABLES, "unique_items", "indices", "index_items", "index_fit")


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    simulated = Simulated(tmp_path_factory.mktemp("tables"), students=400, items=12, subscales=1, strata=10)
    study = simulated.study({"calibration": {"parameters": "given"}, "quality.dif": ["sex"]})
    study.run()
    return study


@pytest.mark.parametrize("table", [name for name in TABLES if name not in ELSEWHERE])
def test_a_table_is_plain_cells_that_come_back_from_csv(study, table, tmp_path):
    assert len(through_csv(study, table, tmp_path))


def test_the_models_are_saved_in_every_format(study, tmp_path):
    readers = {"parquet": pd.read_parquet, "xlsx": pd.read_excel, "dta": pd.read_stata, "sav": pd.read_spss}
    readers["xpt"] = lambda path: pyreadstat.read_xport(path)[0]
    readers["json"] = lambda path: pd.DataFrame(json.loads(path.read_text()))
    for form, read in readers.items():
        study.export("models", out=tmp_path / f"models.{form}")
        back = read(tmp_path / f"models.{form}")
        assert back.students.tolist() == [400] and "sex" in back.variables[0]
        assert not {"terms", "arrays"} & set(back)
    study.export("models", out=tmp_path / "models.txt")
    assert len((tmp_path / "models.txt").read_text()) < 3000
