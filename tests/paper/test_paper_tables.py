import html
import json
import re

import docx
import groupscore
import numpy as np
import openpyxl
import pandas as pd
import pytest
from groupscore import InputError, tabulate
from groupscore.cli.main import main
from markdown_it import MarkdownIt

AWKWARD = [
    "=1+1",
    "a | b \\| c",
    "<b>bold</b> &amp; <script>",
    r"\input{x} 50% of $5 #1 a_b ^~",
    "[1] *x* `y` ![z](w) --",
    "#N/A",
]


def result(asked=None, variance="jk2 with 62 replicates", **columns):
    frame = pd.DataFrame(columns)
    frame.attrs = {"asked": asked or {}, "variance": variance}
    return frame


def means(labels, **more):
    count = len(labels)
    columns = {"g": range(count), "g_label": labels, "term": "mean", "estimate": 250.04, "se": 1.26, "n": 1200}
    return result(**columns | more)


def model(terms, estimates, errors, p, n):
    labels = [term.upper() for term in terms]
    asked = {"call": "regress", "formula": "math ~ x"}
    return result(asked, term=terms, label=labels, estimate=estimates, se=errors, p=p, r_squared=0.25, n=n)


def rows_of(page):
    """The text of each row's cells in an HTML table."""
    cells = (re.findall(r"<t[hd][^>]*>(.*?)</t[hd]>", row) for row in page.split("<tr>")[1:])
    return [[html.unescape(re.sub(r"</?sup>", "", cell)) for cell in row] for row in cells]


def read(table):
    return rows_of(MarkdownIt().enable("table").render(str(table)))


def test_models_stand_side_by_side_with_their_own_precision():
    one = model(["a", "c"], [500.04, -1.26], [2.04, 0.61], [0.0005, 0.049], 1200)
    two = model(["a", "b", "c"], [1.234, 0.5, 0.0123], [0.11, 0.1, 0.0041], [0.05, 0.009, 0.5], 900)
    assert read(tabulate([one, two])) == [
        ["", "(1) math", "(2) math"],
        ["A", "500.0*** (2.0)", "1.23 (0.11)"],
        ["B", "", "0.50** (0.10)"],
        ["C", "\N{MINUS SIGN}1.3* (0.6)", "0.012 (0.004)"],
        ["R²", "0.250", "0.250"],
        ["N", "1,200", "900"],
    ]
    chosen = tabulate({"Raw": one, "Logit": two}, stars=[0.1], decimals=2)
    assert read(chosen)[:2] == [["", "Raw", "Logit"], ["A", "500.04* (2.04)", "1.23* (0.11)"]]
    assert "* p < 0.1. Variance: paired jackknife with 62 replicates." in chosen.grid.note


def test_what_only_one_term_has_stays_in_its_row():
    fit = model(["a", "b"], [1.0, 0.5], [0.5, 0.5], [0.5, 0.5], 90).assign(odds_ratio=[None, 1.65])
    assert [row[2] for row in read(tabulate(fit))] == ["Odds ratio", "", "1.65", "", ""]


def test_a_gap_says_whose_numbers_they_are_and_stars_only_the_difference():
    sides = {"estimate_a": [253.0, None], "se_a": [1.0, None], "estimate_b": [250.0, 240.0], "se_b": [1.1, 2.0]}
    tests = {"estimate": [3.0, None], "se": [1.4, None], "p": [0.03, None], "flag": ["", "suppressed: few (a)"]}
    table = tabulate(result({"a": "Girls", "b": "Boys", "by": "Town"}, g=[1, 2], g_label=["X", "Y"], **tests, **sides))
    assert read(table) == [
        ["Town", "Girls", "Boys", "Difference"],
        ["X", "253.0 (1.0)", "250.0 (1.1)", "3.0* (1.4)"],
        ["Y", "—a", "240.0 (2.0)", "—a"],
    ]
    assert table.grid.flags == {"a": "suppressed: few"}
    assert "Girls \N{MINUS SIGN} Boys" in table.grid.note


def test_every_number_stays_with_its_keys_in_any_order_and_layout():
    rng = np.random.default_rng(1)
    keys = pd.MultiIndex.from_product([["x", "y", "z"], ["u", "v"], ["low", "high"]]).to_frame().to_numpy()
    for across in ([], ["term"], ["h"], ["g", "term"]):
        g, h, term = keys[rng.permutation(12)[:10]].T
        frame = result(g=g, g_label=g, h=h, h_label=h, term=term, estimate=np.arange(10) + 0.5, se=1.0)
        [header, *rows], found, above = read(tabulate(frame, across=across)), {}, [""] * 3
        for row in rows:
            above = [own or other for own, other in zip(row[: 3 - len(across)], above, strict=False)]
            for heading, cell in list(zip(header, row, strict=True))[len(above) :]:
                if cell:
                    found[frozenset([*above, *heading.split(": ")]) - {"Estimate"}] = float(cell.split()[0])
        assert found == {frozenset(key): at + 0.5 for at, key in enumerate(zip(g, h, term, strict=True))}


def test_results_of_other_groups_share_columns_and_others_never_overwrite():
    by_sex, by_town = means(["Girl"]), means(["X"]).rename(columns={"g": "town", "g_label": "town_label"})
    assert [row[:3] for row in read(tabulate([by_sex, by_town]))[1:]] == [
        ["g", "Girl", "250.0 (1.3)"],
        ["town", "X", "250.0 (1.3)"],
    ]
    assert read(tabulate([by_sex, by_sex.assign(estimate=1.0)]))[1][1::2] == ["250.0 (1.3)", "1.0 (1.3)"]
    with pytest.raises(InputError, match="same group and term"):
        tabulate(pd.concat([by_sex, by_sex]))


def test_any_other_table_keeps_its_columns():
    items = result(item=["q1", "q1"], mean=[0.512, None], mean_se=[0.021, None], n=[80, 3], flag=["", "suppressed"])
    assert read(tabulate(items)) == [
        ["Item", "Mean", "N", "Note"],
        ["q1", "0.512 (0.021)", "80", ""],
        ["q1", "", "3", "a"],
    ]


def test_users_text_stays_text(tmp_path):
    text = " ".join(AWKWARD)
    table = tabulate({text: means(AWKWARD, flag=[text.replace("; ", " "), *[""] * 5])}, title=text + "\x00\n")
    for suffix in ("docx", "xlsx", "html", "tex"):
        table.save(tmp_path / f"t.{suffix}")
    rendered = MarkdownIt().enable("table").render(str(table))
    for page in (rendered, (tmp_path / "t.html").read_text()):
        assert [row[0] for row in rows_of(page)[-6:]] == AWKWARD
        assert not re.search("<(b|script|img|a|code)[ >]", page)
    document = docx.Document(tmp_path / "t.docx")
    assert [row.cells[0].text for row in document.tables[0].rows[-6:]] == AWKWARD
    assert document.paragraphs[0].text.strip() == text
    sheet = openpyxl.load_workbook(tmp_path / "t.xlsx").active
    assert [cell.value for cell in sheet["A"][3:9]] == AWKWARD
    assert {cell.data_type for row in sheet for cell in row} == {"s", "n"}
    assert [sheet["B5"].value, sheet["C5"].value] == [250.04, 1.26]
    latex = (tmp_path / "t.tex").read_text()
    assert r"\textbackslash{}input\{x\} 50\% of \$5 \#1 a\_b \textasciicircum{}\textasciitilde{} &" in latex
    assert "\n{[}1{]} {*}x{*}" in latex
    assert "\\input" not in latex.partition("\n")[2]


def test_what_cannot_be_a_table_is_refused(tmp_path):
    for results, options, message in [
        ([], {}, "no row"),
        (means(["x"]).iloc[:0], {}, "no row"),
        ("means.csv", {}, "takes a result"),
        (means(["x"]), {"out": tmp_path / "t.pdf"}, r"\.docx"),
        (means(["x"]), {"across": "sex"}, "no key .* 'sex'"),
        (means(["x"]), {"stars": [5]}, "stars"),
        (means(list(map(str, range(61)))), {"across": "g"}, "limit is 60"),
    ]:
        with pytest.raises(InputError, match=message):
            tabulate(results, **options)
    assert not list(tmp_path.iterdir())


def test_out_and_save_write_the_same_and_withhold_the_same(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    scores = [*np.linspace(200, 300, 80), 777, 779]
    pd.DataFrame({"town": ["X"] * 40 + ["Y"] * 40 + ["Z"] * 2, "score": scores}).to_csv("s.csv", index=False)
    frame = groupscore.open("s.csv", design={"method": "srs"}, reporting={"suppress": True}).estimate(
        "score", by="town"
    )

    def run(*options):
        typed = "estimate s.csv --score score --by town --set design.method=srs --set reporting.suppress=true"
        assert not main([*typed.split(), *options])

    for suffix in ("md", "tex", "json", "txt"):
        run("--out", f"a.{suffix}")
        groupscore.save(frame, f"b.{suffix}")
        written = (tmp_path / f"a.{suffix}").read_text()
        assert written == (tmp_path / f"b.{suffix}").read_text()
        assert "suppressed" in written
        assert not re.search(r"\b778\b", written)
    assert json.loads((tmp_path / "b.json").read_text())[2]["estimate"] is None
    run("--out", "data.xlsx")
    run("--out", "paper.xlsx", "--format", "paper")
    assert [openpyxl.load_workbook(f"{name}.xlsx").sheetnames for name in ("data", "paper")] == [["data"], ["table"]]
    capsys.readouterr()
    run("--format", "paper")
    assert capsys.readouterr().out == (tmp_path / "a.md").read_text()


@pytest.mark.parametrize(("where", "whom"), [({}, "All students"), ({"where": "Public"}, "These students")])
def test_a_total_stands_in_the_column_of_its_groups(where, whom):
    asked = {"call": "estimate", "statistic": "mean", "subject": "mean of math"} | where
    groups, total = means(["Girls", "Boys"], asked=asked), result(asked, term=["mean"], estimate=250.04, se=1.26, n=9)
    assert [row[1:] for row in read(tabulate([groups, total]))[1:]] == [
        ["Girls", "250.0 (1.3)", "1,200"],
        ["Boys", "250.0 (1.3)", "1,200"],
        [whom, "250.0 (1.3)", "9"],
    ]


def test_an_odds_ratio_near_one_keeps_its_digits():
    fit = model(["intercept", "math"], [-2.0, 0.0042], [0.3, 0.0005], 0.5, 100).assign(odds_ratio=[None, 1.00421])
    assert read(tabulate(fit))[2][1:] == ["0.0042 (0.0005)", "1.0042"]


def test_the_note_says_how_models_differ_and_how_samples_were_pooled():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"y": rng.normal(size=80), "x": rng.normal(size=80), "g": range(80), "c": [1, 2] * 40})
    study = groupscore.open(frame.assign(g=frame.g // 10), design={"method": "srs", "independent": "c"})
    options = [{"standardise": True}, {"absorb": "g"}, {"quantile": 0.9}]
    note = tabulate([study.regress("y ~ x", pool="senate", **each) for each in options]).grid.note
    for words in ("(1) y: standardised coefficients.", "(2) y: an effect for each value of g.", "(3) y: quantile 0.9."):
        assert f"Model for {words}" in note
    assert "Samples pooled: with equal total weights." in note
