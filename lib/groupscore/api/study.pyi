# Written by `make generate` from the commands' requests. Change those, not this.
# ruff: noqa
# fmt: off
from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any

from groupscore.api.frame import ResultFrame
from groupscore.data.study import OpenedStudy
from groupscore.explorer.server import Server

class Study(OpenedStudy):
    """A study file and its lake. Every command is a method here, and returns a pandas DataFrame.

    `Study.load` opens a file. A study that is made from keys, and has no `name`, owns the runs that were made from the
    same student paths, or from an equal DataFrame.

    Parameters
    ----------
    content : mapping
        The keys of a study file.
    overrides, engine, spark
        As for `load`.
    folder : str or path
        What the paths are relative to.
    source : str or path
        What messages call the study.

    Examples
    --------
    >>> study = groupscore.Study.load("demo/study.yaml")
    >>> study.estimate("composite", by=["sex"])
    """

    def run(self, force: bool = False, *, report: str | PathLike[str] | None = None) -> ResultFrame:
        """Run the stages whose inputs changed, and publish.

        Parameters
        ----------
        force : bool
            Repeat the work even if nothing changed.
        report : str | PathLike[str] | None
            Then write the run's report here.

        Returns
        -------
        cycle
            In a study of `cycles`, all of which are run.
        stage, status
            A row for each stage, which `ran` or was `skipped`.
        seconds, passes
            How long it took, and for a fit how often it read the students.
        fingerprint
            The hash of the inputs and settings that made its rows.

        Examples
        --------
        >>> study.run()

        See Also
        --------
        docs/operations.md
        """

    def ingest(self, force: bool = False) -> ResultFrame:
        """Read, check and score the files into the lake.

        Parameters
        ----------
        force : bool
            Repeat the work even if nothing changed.

        Returns
        -------
        cycle, stage, status, seconds, passes, fingerprint
            As in `run`.

        Examples
        --------
        >>> study.ingest()

        See Also
        --------
        docs/scaling.md
        """

    def calibrate(self, force: bool = False) -> ResultFrame:
        """Run up to the item parameters.

        Parameters
        ----------
        force : bool
            Repeat the work even if nothing changed.

        Returns
        -------
        cycle, stage, status, seconds, passes, fingerprint
            As in `run`.

        Examples
        --------
        >>> study.calibrate()

        See Also
        --------
        docs/scaling.md#calibration
        """

    def condition(self, force: bool = False) -> ResultFrame:
        """Run up to the plausible values.

        Parameters
        ----------
        force : bool
            Repeat the work even if nothing changed.

        Returns
        -------
        cycle, stage, status, seconds, passes, fingerprint
            As in `run`.

        Examples
        --------
        >>> study.condition()

        See Also
        --------
        docs/scaling.md#conditioning
        """

    def show(self) -> ResultFrame:
        """Every setting, after the preset and the overrides.

        Returns
        -------
        key, value
            A setting's dotted key, as an override names it, and its value as text.

        Examples
        --------
        >>> study.show()

        See Also
        --------
        docs/study-file.md
        """

    def variables(self, words: str | None = None) -> ResultFrame:
        """Search the names, labels and categories of the variables and scores.

        Case, accents, endings, small slips and the order of the words do not matter. The variables that have the most of
        the words are listed, the best first.

        Parameters
        ----------
        words : str | None
            What to look for, in quotes. Default: list all.

        Returns
        -------
        variable, label
            Its name, and its label if it has one.
        role
            score, background, design, item or plausible value.
        values
            Its codes and their labels. Where they were searched, also the categories of a text variable.

        Examples
        --------
        >>> study.variables("suburbs")

        See Also
        --------
        docs/open.md#find-a-variable
        """

    def export(self, table: str, columns: str | Iterable[str] | None = None,
        where: Mapping[str, Any] | str | Iterable[str] | None = None, labels: bool = False,
        out: str | PathLike[str] | None = None, *, lazy: bool = False, risk: float | None = None,
        school_risk: float | None = None) -> ResultFrame:
        """Print a published table, or save it as .csv, .parquet, .xlsx, .sav, .dta or .xpt.

        It comes from the newest published run that has it. Students are in the order of their files.

        `public` is a file in which no student or school can be recognised, with the variables of `columns`. `public_risk`
        and `public_shifts` say how safe that file is, and how far its estimates moved (docs/public-use.md).

        Parameters
        ----------
        table : str
            One of students, scores, weights, posteriors, public, public_risk, public_shifts, items, groups,
            unique_items, models, coefficients, effects, scales, estimates, variables, outcomes, indices, index_items,
            index_fit, item_statistics, item_fit, item_dif, item_curves, runs.
        columns : str | Iterable[str] | None
            Keep these columns.
        where : Mapping[str, Any] | str | Iterable[str] | None
            Keep the students, or the rows of another table, with these values.
        labels : bool
            Add `<COL>_label` beside each column of students' codes.
        out : str | PathLike[str] | None
            Write the table to this file, with its labels.
        lazy : bool
            On Spark, give students' rows as a lazy Spark DataFrame, in no set order.
        risk : float | None
            Public: the highest chance of picking a student's row. Default: 0.1.
        school_risk : float | None
            Public: the highest chance of guessing a row's school. Default: 0.5.

        Returns
        -------
        <column>
            The table's own columns.
        table, file
            With `out`, only these.

        Examples
        --------
        >>> study.export("items", ["item", "a", "b"])
        >>> study.export("scores", where={"state": "Texas"}, out="texas.parquet")
        >>> study.export("public_risk", ["sex", "resources"], where={"state": "Texas"})

        References
        ----------
        docs/files.md says what each table and each format holds.

        See Also
        --------
        docs/files.md
        """

    def table(self, name: str) -> Any:
        """A table of the published run, as the lake has it: a lazy Spark DataFrame on Spark, and else a pandas one.

        The tables of students have a row for each student, in no set order, and join on `key`.

        Parameters
        ----------
        name : str
            One of students, responses, weights, plausible_values, posteriors, items, estimates.

        Returns
        -------
        <column>
            The table's own columns. `responses`, `weights` and `plausible_values` hold lists.

        Examples
        --------
        >>> study.table("students").merge(study.table("plausible_values"), on="key")
        >>> study.table("estimates")

        See Also
        --------
        docs/sql.md
        """

    def estimate(self, score: str | Iterable[str] | None = None, statistic: str | Iterable[str] = ['mean'], *,
        average: bool = False, members: Any = None, design_effects: bool = False,
        other: str | Iterable[str] | None = None, method: str = 'pv', details: bool = False,
        by: str | Iterable[str] | None = None, where: Mapping[str, Any] | str | Iterable[str] | None = None,
        pool: str | None = None, at: float | str | Iterable[float] | None = None, definition: str = 'simple',
        base: str = 'scored', variance: str = 'replicate') -> ResultFrame:
        """Group estimates with standard errors.

        The `statistic` is of a score or a numeric variable: its mean, sd, levels, percentile, correlation or spearman
        (with `other`), correct (the average percent correct) or decomposition (between and within schools). percent takes
        no score, and gives the shares of the last `by` variable within the others. Several scores and statistics make one
        table, from one pass.

        Parameters
        ----------
        score : str | Iterable[str] | None
            Scores, numeric variables or expressions.
        statistic : str | Iterable[str]
            What to estimate: mean, sd, percent, levels, percentile, correlation, spearman, correct, decomposition.
            Default: mean.
        average : bool
            Add the average over the groups of the first `by` variable, such as countries.
        members : Any
            The groups in the average, or a condition such as OECD==1. Default: all.
        design_effects : bool
            Add the design effect, `deff`.
        other : str | Iterable[str] | None
            What to correlate with. Default: the other scores.
        method : str
            pv (plausible values) or direct (each cell's own mean, from its responses). Default: pv.
        details : bool
            Add the parts of the variance.
        by : str | Iterable[str] | None
            The variables or expressions to group by.
        where : Mapping[str, Any] | str | Iterable[str] | None
            Keep the students who meet a condition, such as 'ESCS < 0' or COL=V1,V2.
        pool : str | None
            How to pool independent samples, such as countries: total, average or senate.
        at : float | str | Iterable[float] | None
            The percentiles. Default: 10,25,50,75,90.
        definition : str
            Of percentiles. One of simple, symmetric, unbiased. Default: simple.
        base : str
            Of levels: those who are scored, or all, as in PIAAC's reports. Default: scored.
        variance : str
            replicate, as the design says, or taylor. Default: replicate.

        Returns
        -------
        <by>, <by>_label
            The cell's code and label, for each variable of `by`.
        score, other, statistic
            Where there are several.
        term
            What the row estimates, such as mean, p10 or a level.
        estimate, se, df, ci_low, ci_high
            The estimate, its standard error and degrees of freedom, and its confidence interval.
        n, weighted_n
            The students, and the sum of their weights.
        flag
            Why a number is withheld, or needs care.
        var_sampling, var_imputation
            With `details`: the two parts of the variance.
        samples
            With `pool`: how many independent samples are pooled.
        members
            With `average`: how many groups it holds.
        deff
            With `design_effects`.

        Examples
        --------
        >>> study.estimate("composite", by="sex")
        >>> study.estimate("composite", "percentile", at=[10, 90], where={"state": "Texas"})
        >>> study.estimate(["algebra", "geometry"], ["mean", "sd"], by="state", average=True)

        References
        ----------
        Rubin's rules, with Johnson and Rust's degrees of freedom. docs/methods.md has the formulas.

        See Also
        --------
        docs/estimates.md#statistics
        """

    def gap(self, score: str | Iterable[str] | None = None, statistic: str | Iterable[str] = ['mean'], *,
        a: Mapping[str, Any] | str, b: Mapping[str, Any] | str, c: Mapping[str, Any] | str | None = None,
        d: Mapping[str, Any] | str | None = None, standardise: bool = False, average: bool = False, members: Any = None,
        other: str | Iterable[str] | None = None, method: str = 'pv', details: bool = False,
        by: str | Iterable[str] | None = None, where: Mapping[str, Any] | str | Iterable[str] | None = None,
        pool: str | None = None, at: float | str | Iterable[float] | None = None, definition: str = 'simple',
        base: str = 'scored', variance: str = 'replicate') -> ResultFrame:
        """One group's statistic less another's, overlap allowed for.

        A group is a mapping such as {"sex": 1}, or "all". With `c` and `d` the gap is (a - b) - (c - d).

        Parameters
        ----------
        score : str | Iterable[str] | None
            Scores, numeric variables or expressions.
        statistic : str | Iterable[str]
            What to estimate: mean, sd, percent, levels, percentile, correlation, spearman, correct, decomposition.
            Default: mean.
        a : Mapping[str, Any] | str
            The first group; repeat to narrow it.
        b : Mapping[str, Any] | str
            The group that is subtracted.
        c : Mapping[str, Any] | str | None
            With d: (a - b) - (c - d).
        d : Mapping[str, Any] | str | None
            The group that is subtracted from c.
        standardise : bool
            Give Cohen's d: the gap in means over the two groups' SD.
        average : bool
            Add the average over the groups of the first `by` variable, such as countries.
        members : Any
            The groups in the average, or a condition such as OECD==1. Default: all.
        other : str | Iterable[str] | None
            What to correlate with. Default: the other scores.
        method : str
            pv (plausible values) or direct (each cell's own mean, from its responses). Default: pv.
        details : bool
            Add the parts of the variance.
        by : str | Iterable[str] | None
            The variables or expressions to group by.
        where : Mapping[str, Any] | str | Iterable[str] | None
            Keep the students who meet a condition, such as 'ESCS < 0' or COL=V1,V2.
        pool : str | None
            How to pool independent samples, such as countries: total, average or senate.
        at : float | str | Iterable[float] | None
            The percentiles. Default: 10,25,50,75,90.
        definition : str
            Of percentiles. One of simple, symmetric, unbiased. Default: simple.
        base : str
            Of levels: those who are scored, or all, as in PIAAC's reports. Default: scored.
        variance : str
            replicate, as the design says, or taylor. Default: replicate.

        Returns
        -------
        <by>, <by>_label, score, other, statistic, term
            The cell, and what the row estimates, as in `estimate`.
        estimate, se, df, p, ci_low, ci_high
            The gap, its standard error and degrees of freedom, its two-sided test and its confidence interval.
        estimate_a, se_a, n_a, estimate_b, se_b, n_b
            Each group's own estimate, standard error and students; and likewise for c and d.
        sd_a, sd_b
            With `standardise`.
        samples, members
            How many samples an average as `pool` holds, and how many groups that of `average`.
        var_sampling, var_imputation
            With `details`: the two parts of the variance.
        flag
            Why a number is withheld, or needs care.

        Examples
        --------
        >>> study.gap("composite", a={"group": "Suburb"}, b={"group": "City"})
        >>> study.gap("composite", a={"state": "Texas"}, b="all")

        References
        ----------
        The gap is formed in every replicate and plausible value. docs/methods.md has the formulas.

        See Also
        --------
        docs/estimates.md#gaps-and-comparisons
        """

    def compare(self, score: str | Iterable[str] | None = None, statistic: str | Iterable[str] = ['mean'], *,
        against: str = 'all', members: Any = None, ranks: bool = False, other: str | Iterable[str] | None = None,
        method: str = 'pv', details: bool = False, by: str | Iterable[str] | None = None,
        where: Mapping[str, Any] | str | Iterable[str] | None = None, pool: str | None = None,
        at: float | str | Iterable[float] | None = None, definition: str = 'simple', base: str = 'scored',
        variance: str = 'replicate') -> ResultFrame:
        """Compare the groups of the last `by` variable, with p adjusted for the family.

        A family is one term in one cell of the other `by` variables.

        Parameters
        ----------
        score : str | Iterable[str] | None
            Scores, numeric variables or expressions.
        statistic : str | Iterable[str]
            What to estimate: mean, sd, percent, levels, percentile, correlation, spearman, correct, decomposition.
            Default: mean.
        against : str
            all (every pair), nation (each against the whole) or average (each against that of `members`). Default:
            all.
        members : Any
            The groups in the average, or a condition such as OECD==1. Default: all.
        ranks : bool
            Against the average: add each group's rank, with its range.
        other : str | Iterable[str] | None
            What to correlate with. Default: the other scores.
        method : str
            pv (plausible values) or direct (each cell's own mean, from its responses). Default: pv.
        details : bool
            Add the parts of the variance.
        by : str | Iterable[str] | None
            The variables or expressions to group by.
        where : Mapping[str, Any] | str | Iterable[str] | None
            Keep the students who meet a condition, such as 'ESCS < 0' or COL=V1,V2.
        pool : str | None
            How to pool independent samples, such as countries: total, average or senate.
        at : float | str | Iterable[float] | None
            The percentiles. Default: 10,25,50,75,90.
        definition : str
            Of percentiles. One of simple, symmetric, unbiased. Default: simple.
        base : str
            Of levels: those who are scored, or all, as in PIAAC's reports. Default: scored.
        variance : str
            replicate, as the design says, or taylor. Default: replicate.

        Returns
        -------
        <by>, <by>_label
            The cell, and the group whose statistic comes first.
        against, against_label
            The group that is subtracted, nation or average.
        score, other, statistic, term, estimate, se, df, ci_low, ci_high, estimate_a, se_a, n_a, estimate_b, se_b, n_b, flag
            As in `gap`, like the columns that `pool` and `details` add.
        p, p_unadjusted
            The two-sided test, adjusted for the family and not.
        members
            Against the average: how many groups it holds.
        rank, rank_best, rank_worst
            With `ranks`: the group's place from the highest, and the range that holds its true place.

        Examples
        --------
        >>> study.compare("composite", by="group")
        >>> study.compare("composite", by="state", against="average", ranks=True)

        References
        ----------
        Benjamini and Hochberg's adjustment. docs/methods.md has the formulas.

        See Also
        --------
        docs/estimates.md#gaps-and-comparisons
        """

    def crosstab(self, row: str, column: str, *, by: str | Iterable[str] | None = None,
        where: Mapping[str, Any] | str | Iterable[str] | None = None, pool: str | None = None,
        variance: str = 'replicate') -> ResultFrame:
        """Row percentages of two variables, with the Rao-Scott test of their independence.

        Parameters
        ----------
        row : str
            The variable within whose groups the percentages add up to 100.
        column : str
            The variable whose shares are given.
        by : str | Iterable[str] | None
            The variables or expressions to group by.
        where : Mapping[str, Any] | str | Iterable[str] | None
            Keep the students who meet a condition, such as 'ESCS < 0' or COL=V1,V2.
        pool : str | None
            How to pool independent samples, such as countries: total, average or senate.
        variance : str
            replicate, as the design says, or taylor. Default: replicate.

        Returns
        -------
        <by>, <by>_label
            The code and label of each variable of `by`, and then of `row` and of `column`.
        term, estimate, se, df, ci_low, ci_high, n, weighted_n, flag
            The percentage of the row's students who are in the column, as in `estimate`.
        f, df1, df2, p_independence
            The test, which is the same in all rows of a cell of `by`.
        samples
            With `pool`: how many independent samples are pooled.

        Examples
        --------
        >>> study.crosstab("sex", "group", by="state")

        References
        ----------
        Rao and Scott (1984), with the second-order correction, as an F test.

        See Also
        --------
        docs/estimates.md#cross-tabulations
        """

    def apply(self, function: Any, columns: str | Iterable[str], *, by: str | Iterable[str] | None = None,
        where: Mapping[str, Any] | str | Iterable[str] | None = None, pool: str | None = None,
        details: bool = False) -> ResultFrame:
        """Any statistic of your own, with its standard error.

        `function(frame, weight)` gets a cell's students and a Series of their weights, once for every plausible value and
        replicate. It returns a number, or a Series or dict of them. A score is one column of `frame`, a category has its
        codes, and a student who lacks any of the `columns` is left out.

        Parameters
        ----------
        function : Any
            Takes the frame and the weights.
        columns : str | Iterable[str]
            The scores and variables of the frame.
        by : str | Iterable[str] | None
            The variables or expressions to group by.
        where : Mapping[str, Any] | str | Iterable[str] | None
            Keep the students who meet a condition, such as 'ESCS < 0' or COL=V1,V2.
        pool : str | None
            How to pool independent samples, such as countries: total, average or senate.
        details : bool
            Add the parts of the variance.

        Returns
        -------
        <by>, <by>_label
            The cell, as in `estimate`.
        term
            The name that the function gave the number, or else value.
        estimate, se, df, ci_low, ci_high, n, weighted_n, flag
            As in `estimate`, like the columns that `pool` and `details` add.

        Examples
        --------
        >>> def mean_deviation(frame, weight):
        ...     centre = frame.composite @ weight / weight.sum()
        ...     return (frame.composite - centre).abs() @ weight / weight.sum()
        >>> study.apply(mean_deviation, "composite", where={"state": "Texas"})

        References
        ----------
        Rubin's rules, with Johnson and Rust's degrees of freedom.

        See Also
        --------
        docs/contrasts.md#a-statistic-of-your-own
        """

    def partition(self, score: str, *, a: Mapping[str, Any] | str, b: Mapping[str, Any] | str,
        over: str | Iterable[str], by: str | Iterable[str] | None = None,
        where: Mapping[str, Any] | str | Iterable[str] | None = None, pool: str | None = None,
        variance: str = 'replicate') -> ResultFrame:
        """Split a difference of means into performance, population and joint effects.

        The difference is the mean of `a` less that of `b`, over the subgroups that the `over` variables make.

        Parameters
        ----------
        score : str
            A subscale, the composite, an entry of `scores` or a numeric variable.
        a : Mapping[str, Any] | str
            The first group; repeat to narrow it.
        b : Mapping[str, Any] | str
            The base, such as the earlier year.
        over : str | Iterable[str]
            The variables that make the subgroups.
        by : str | Iterable[str] | None
            The variables or expressions to group by.
        where : Mapping[str, Any] | str | Iterable[str] | None
            Keep the students who meet a condition, such as 'ESCS < 0' or COL=V1,V2.
        pool : str | None
            How to pool independent samples, such as countries: total, average or senate.
        variance : str
            replicate, as the design says, or taylor. Default: replicate.

        Returns
        -------
        <by>, <by>_label
            The cell, as in `estimate`.
        term
            The difference, its three effects, and a's mean standardized to b's shares of the subgroups.
        estimate, se, df, p, ci_low, ci_high
            The term, its standard error and degrees of freedom, its two-sided test and its confidence interval.
        n_a, n_b
            The students of each group.
        flag
            Why a number is withheld, or needs care.

        Examples
        --------
        >>> study.partition("composite", a={"state": "Texas"}, b={"state": "Ohio"}, over="group")

        References
        ----------
        Beaton and Chromy (2007).

        See Also
        --------
        docs/estimates.md#partitioning-a-difference
        """

    def trend(self, score: str | None = None, statistic: str = 'mean', *, against: str | int = 'all',
        a: Mapping[str, Any] | str | None = None, b: Mapping[str, Any] | str | None = None, details: bool = False,
        other: str | None = None, by: str | Iterable[str] | None = None,
        where: Mapping[str, Any] | str | Iterable[str] | None = None, pool: str | None = None,
        at: float | str | Iterable[float] | None = None, definition: str = 'simple', base: str = 'scored',
        variance: str = 'replicate') -> ResultFrame:
        """Changes between cycles, with the link's error, and p adjusted for the family.

        A change is the later cycle's statistic less the earlier's; with the groups `a` and `b`, that of their gap. A family
        is one term in one pair of cycles.

        Parameters
        ----------
        score : str | None
            A subscale, the composite, an entry of `scores`, a numeric variable or an expression.
        statistic : str
            What to estimate: mean, sd, percent, levels, percentile, correlation, spearman, correct, decomposition.
            Default: mean.
        against : str | int
            all (every pair of cycles), previous, or a cycle. Default: all.
        a : Mapping[str, Any] | str | None
            With b: the change of a - b.
        b : Mapping[str, Any] | str | None
            The group that is subtracted from a.
        details : bool
            Add the parts of the variance.
        other : str | None
            The score or variable to correlate with.
        by : str | Iterable[str] | None
            The variables or expressions to group by.
        where : Mapping[str, Any] | str | Iterable[str] | None
            Keep the students who meet a condition, such as 'ESCS < 0' or COL=V1,V2.
        pool : str | None
            How to pool independent samples, such as countries: total, average or senate.
        at : float | str | Iterable[float] | None
            The percentiles. Default: 10,25,50,75,90.
        definition : str
            Of percentiles. One of simple, symmetric, unbiased. Default: simple.
        base : str
            Of levels: those who are scored, or all, as in PIAAC's reports. Default: scored.
        variance : str
            replicate, as the design says, or taylor. Default: replicate.

        Returns
        -------
        cycle, against
            The later cycle and the earlier.
        <by>, <by>_label, term
            The cell, and what the row estimates, as in `estimate`.
        estimate, se, df, ci_low, ci_high
            The change, its standard error with the link's in it, its degrees of freedom and its confidence interval.
        p, p_unadjusted
            The two-sided test, adjusted for the family and not.
        estimate_a, se_a, n_a, estimate_b, se_b, n_b
            The later and the earlier cycle's own estimate, standard error and students.
        link_error
            The link's part of the standard error.
        flag
            Why a number is withheld, or needs care.
        var_sampling, var_imputation, var_link
            With `details`: the three parts of the variance.

        Examples
        --------
        >>> import pandas as pd
        >>> def cycle(gain):
        ...     rows = pd.DataFrame({"id": range(50), "math": [250 + gain + n % 9 for n in range(50)]})
        ...     return {"students": {"path": rows, "id": "id"}, "design": {"method": "srs"}}
        >>> study = groupscore.Study({"cycles": {"2015": cycle(0), "2018": cycle(2)}}, folder="cycles")
        >>> study.run()
        >>> study.trend("math", against="previous")

        References
        ----------
        docs/trend.md describes the link error.

        See Also
        --------
        docs/trend.md
        """

    def drift(self) -> ResultFrame:
        """The common items' drift between cycles or waves, and which of them were split.

        Returns
        -------
        cycle, item, subscale
            The item, and the cycle or wave in which it was tested against the others.
        cycles, n
            The cycles on the tested side, and their students who took the item.
        drift, chi_square, df, p
            The size of the drift, and its test, which is not adjusted.
        split
            Whether the item got parameters of its own in those cycles.
        flag
            Why an item that drifts was kept whole.

        Examples
        --------
        >>> import numpy as np, pandas as pd
        >>> items = pd.DataFrame({"item": list("abcdefgh"), "subscale": "math", "model": "2PL"})
        >>> random = np.random.default_rng(1)
        >>> def cycle():
        ...     right = random.normal(size=(400, 1)) > random.normal(size=(400, 8))
        ...     return {"students": pd.DataFrame(right.astype(int), columns=items.item), "items": items}
        >>> keys = {"cycles": {"2015": cycle(), "2018": cycle()}, "design": {"method": "srs"}}
        >>> study = groupscore.Study(keys, folder="cycles")
        >>> study.calibrate()
        >>> study.drift()

        References
        ----------
        docs/trend.md describes the test.

        See Also
        --------
        docs/trend.md#drift
        """

    def report(self, out: str | PathLike[str] = 'report.html') -> ResultFrame:
        """Write the published run's report: one HTML file, which opens with no network.

        Parameters
        ----------
        out : str | PathLike[str]
            Where to write it. Default: report.html.

        Returns
        -------
        urgency
            There is a row for each thing that needs attention. act means that published numbers may be wrong or missing,
            and review that someone should look before release.
        section, finding, detail
            Where the report says it, what was found, and what to do.

        Examples
        --------
        >>> study.report("report.html")

        References
        ----------
        docs/report.md says what is checked, and how small groups are protected.

        See Also
        --------
        docs/report.md
        """

    def explore(self, port: int | None = None, *, host: str = '127.0.0.1', token: bool = True,
        allow_hosts: str | Iterable[str] | None = None, variables: str | Iterable[str] | None = None,
        members: Any = None) -> Server:
        """Serve a web page for exploring the published run: tables, charts, gaps, a map, ranks and trends.

        Parameters
        ----------
        port : int | None
            Default: 8750 if it is free. 0 takes any free port.
        host : str
            The address to listen on. Default: 127.0.0.1.
        token : bool
            Without the token, every user of this machine is let in.
        allow_hosts : str | Iterable[str] | None
            Other names that it is reached by.
        variables : str | Iterable[str] | None
            Offer only these.
        members : Any
            The groups in the average, or a condition such as OECD==1. Default: all.

        Returns
        -------
        Server
            At once. Its `url` opens the page, `stop()` ends it and `wait()` serves until Ctrl+C.

        Examples
        --------
        >>> server = study.explore(port=0, variables=["sex", "group"])
        >>> server.stop()

        References
        ----------
        The numbers are perturbed by the cell-key method (Fraser and Wooton, 2005).

        See Also
        --------
        docs/explorer.md
        """

    def weighting(self, *, show: str = 'steps') -> ResultFrame:
        """What each weighting step did.

        Parameters
        ----------
        show : str
            steps, or jurisdictions: the steps in each of them. Default: steps.

        Returns
        -------
        step, kind, jurisdiction
            The step's number and kind, and with jurisdictions the one that the row is about.
        students, removed, changed
            The students who remain, who left, and whose weight changed.
        weighted_n, weight_min, weight_max
            The sum and the range of the weights after the step.
        factor_min, factor_max
            The range of the step's factors.
        design_effect
            Kish's, of unequal weights.
        flag
            Replicates that fell short, and jurisdictions left with no students.

        Examples
        --------
        >>> weighted = groupscore.Study.load("demo/study.yaml", {"weighting": [{"trim": {"times_median": 3}}]})
        >>> weighted.ingest()
        >>> weighted.weighting()

        References
        ----------
        docs/weights.md describes the steps.

        See Also
        --------
        docs/weights.md#weighting-steps
        """

    def full_population(self, score: str, method: str = 'regression', *, predictors: str | Iterable[str] | None = None,
        donors: Mapping[Any, Any] | None = None, details: bool = False, statistic: str = 'mean',
        other: str | None = None, by: str | Iterable[str] | None = None,
        where: Mapping[str, Any] | str | Iterable[str] | None = None, pool: str | None = None,
        at: float | str | Iterable[float] | None = None, definition: str = 'simple', base: str = 'scored',
        variance: str = 'replicate') -> ResultFrame:
        """Estimates that count the excluded students in.

        The bedian is the median if they all lie below it. The regression imputes their scores from the `predictors`, as
        fitted among the assessed students who pass `donors`, and takes a `statistic`.

        Parameters
        ----------
        score : str
            A subscale, the composite, an entry of `scores` or a numeric variable.
        method : str
            regression or bedian. Default: regression.
        predictors : str | Iterable[str] | None
            The variables to impute from.
        donors : Mapping[Any, Any] | None
            Fit the regression among these assessed students.
        details : bool
            Add the parts of the variance.
        statistic : str
            What to estimate: mean, sd, percent, levels, percentile, correlation, spearman, correct, decomposition.
            Default: mean.
        other : str | None
            The score or variable to correlate with.
        by : str | Iterable[str] | None
            The variables or expressions to group by.
        where : Mapping[str, Any] | str | Iterable[str] | None
            Keep the students who meet a condition, such as 'ESCS < 0' or COL=V1,V2.
        pool : str | None
            How to pool independent samples, such as countries: total, average or senate.
        at : float | str | Iterable[float] | None
            The percentiles. Default: 10,25,50,75,90.
        definition : str
            Of percentiles. One of simple, symmetric, unbiased. Default: simple.
        base : str
            Of levels: those who are scored, or all, as in PIAAC's reports. Default: scored.
        variance : str
            replicate, as the design says, or taylor. Default: replicate.

        Returns
        -------
        <by>, <by>_label, term, estimate, se, df, ci_low, ci_high, n, weighted_n, flag
            As in `estimate`, like the columns that `pool` and `details` add. `n` counts the excluded students too.

        Examples
        --------
        >>> rows = {"id": range(60), "math": [240 + n % 7 for n in range(60)], "out": [int(n < 6) for n in range(60)]}
        >>> import pandas as pd
        >>> students, design = {"path": pd.DataFrame(rows), "id": "id"}, {"method": "srs", "excluded": {"out": 1}}
        >>> study = groupscore.Study({"students": students, "design": design}, folder="excluded")
        >>> study.run()
        >>> study.full_population("math", "bedian")

        References
        ----------
        docs/weights.md describes both methods.

        See Also
        --------
        docs/weights.md#excluded-students
        """

    def regress(self, formula: str, *, method: str | None = None, details: bool = False, design_effects: bool = False,
        standardise: bool = False, odds_ratios: bool = False, statistic: str | None = None,
        at: float | str | Iterable[float] | None = None, errors: str | None = None, show: str = 'coefficients',
        plausible_values: int | None = None, distribution: str | None = None, components: int | None = None,
        spread: str | None = None, incomplete: str = 'drop', family: str | None = None, quantile: float | None = None,
        penalty: float | None = None, absorb: str | None = None, average: bool = False, members: Any = None,
        membership: str | None = None, school_effects: bool = False, by: str | Iterable[str] | None = None,
        where: Mapping[str, Any] | str | Iterable[str] | None = None, pool: str | None = None,
        variance: str = 'replicate') -> ResultFrame:
        """Regression on plausible values or on item responses; `(1 | school)` adds a level.

        By default the formula is fitted to each plausible value. The `method` direct or joint fits the item responses
        instead (docs/direct.md), and so does a `distribution` (docs/mixtures.md). With a level, the model is multilevel
        (docs/multilevel.md, which also has the columns of `show` and `plausible_values`).

        Parameters
        ----------
        formula : str
            The model, as in "composite ~ DSEX + ESCS".
        method : str | None
            pv (the default): on plausible values; direct or joint: on the item responses.
        details : bool
            Add the parts of the variance; for direct or joint, further parameters.
        design_effects : bool
            Add the design effect, `deff`.
        standardise : bool
            Give the coefficients in SDs of the columns and of the outcome.
        odds_ratios : bool
            Logistic, ordinal or multinomial: add them, with intervals.
        statistic : str | None
            Of the fitted distribution, in place of the coefficients. One of mean, sd, percentile, levels.
        at : float | str | Iterable[float] | None
            The percentiles. Default: 10,25,50,75,90.
        errors : str | None
            Multilevel: model or sandwich errors.
        show : str
            Multilevel: coefficients, effects (of each cluster) or items (of a joint fit). Default: coefficients.
        plausible_values : int | None
            Multilevel: draw so many for each student instead.
        distribution : str | None
            Of ability. One of normal, skewed, mixture, points, engagement.
        components : int | None
            How many normal components or mass points.
        spread : str | None
            What the residual SD depends on.
        incomplete : str
            ml keeps students who lack covariates; drop does not. Default: drop.
        family : str | None
            Default: logistic for a yes-or-no outcome, else linear. One of linear, logistic, quantile, ridge, huber,
            biweight, minimax, ordinal, multinomial.
        quantile : float | None
            Between 0 and 1; 0.5 is the median.
        penalty : float | None
            Ridge: added to the correlations' diagonal.
        absorb : str | None
            Linear: an effect for each value of this variable, such as the school.
        average : bool
            Add the average over the groups of the first `by` variable, such as countries.
        members : Any
            The groups in the average, or a condition such as OECD==1. Default: all.
        membership : str | None
            Engagement: what predicts guessing.
        school_effects : bool
            Engagement: schools differ in ability and guessing.
        by : str | Iterable[str] | None
            The variables or expressions to group by.
        where : Mapping[str, Any] | str | Iterable[str] | None
            Keep the students who meet a condition, such as 'ESCS < 0' or COL=V1,V2.
        pool : str | None
            How to pool independent samples, such as countries: total, average or senate.
        variance : str
            replicate, as the design says, or taylor. Default: replicate.

        Returns
        -------
        <by>, <by>_label
            The group's code and label, for each variable of `by`.
        score, other
            In a model of several subscales: the score that the row is about, and the second of a pair.
        term, label
            The coefficient, such as intercept or sex=2, or another parameter or statistic; the same in words.
        estimate, se, df, p, ci_low, ci_high
            The estimate, its standard error and degrees of freedom, its test against zero, and its confidence interval.
        var_sampling, var_imputation
            With `details`: the two parts of the variance.
        deff
            With `design_effects`.
        odds_ratio, odds_ratio_low, odds_ratio_high
            With `odds_ratios`: the estimate and its interval, exponentiated.
        r_squared, r_squared_se
            Of a linear fit.
        outcome
            What counts as 1 in a yes-or-no outcome; in a multinomial one, the category and the reference.
        log_likelihood, parameters, aic, bic
            Of a fit by maximum likelihood; the last three with a `distribution`.
        group
            With a `distribution` and a `statistic`: all, or a category of the formula.
        share, clusters
            Multilevel: a variance's share of their sum, and the top level's clusters.
        n, flag
            The students in the fit, and why a number is withheld or needs care.

        Examples
        --------
        >>> study.regress("composite ~ sex + resources", details=True)
        >>> study.regress("number ~ sex", method="direct", where={"state": "Texas"}, variance="taylor")

        References
        ----------
        Rubin's rules, with Johnson and Rust's degrees of freedom.

        See Also
        --------
        docs/regression.md
        """

    def areas(self, formula: str, totals: Any, *, by: str | Iterable[str] | None = None,
        where: Mapping[str, Any] | str | Iterable[str] | None = None, count: str | None = None,
        school_size: float | None = None, benchmark: str | Iterable[str] | None = None, method: str | None = None,
        sheet: str | None = None, encoding: str | None = None) -> ResultFrame:
        """Model-based means for areas with few or no sampled students, from the population's totals.

        The `formula` is a multilevel model with the design's variables among its terms. It is fitted to all the students
        without their weights, and predicts every student in the `totals`. A score is modelled through its item responses.

        Parameters
        ----------
        formula : str
            As in "math ~ poverty + (1 | district) + (1 | school)".
        totals : Any
            The population: a row for each cell, with its variables and count.
        by : str | Iterable[str] | None
            The variables that make the areas. Default: the whole population.
        where : Mapping[str, Any] | str | Iterable[str] | None
            Keep the students who meet a condition, such as 'ESCS < 0' or COL=V1,V2.
        count : str | None
            The totals' column of counts. Default: population, students, count or N.
        school_size : float | None
            Students in a school, if the totals do not list the schools.
        benchmark : str | Iterable[str] | None
            Make the areas average to the published mean: of all, or of each group.
        method : str | None
            direct (the default for a score): on the item responses; pv: on a file's plausible values.
        sheet : str | None
            The sheet of a workbook.
        encoding : str | None
            Of a text file, such as cp1252.

        Returns
        -------
        <by>, <by>_label
            The area's code and label, for each variable of `by`. Every area in the totals has a row.
        term, estimate, se, df, ci_low, ci_high
            The mean of the area's own students, the root of its mean squared error, and its interval.
        unbenchmarked
            With `benchmark`: the estimate before it was moved.
        population, n, flag
            The students in the totals and in the sample, and why a number is withheld or needs care.

        Examples
        --------
        >>> import pandas as pd
        >>> totals = pd.DataFrame({"sex": [1, 2], "students": [205_000, 195_000]})
        >>> study.areas("number ~ sex + (1 | school)", totals, by="sex", school_size=80, where={"state": "Texas"})

        See Also
        --------
        docs/areas.md
        """

    def impute(self, variables: str | Iterable[str], scores: str | Iterable[str] | None = None, *,
        imputations: int | None = None, out: str | PathLike[str] | None = None) -> ResultFrame:
        """Fill in missing covariates, once for each plausible value, with regard to schools and weights.

        Each variable is predicted from the others and from the scores' plausible value of the same number. Give the result
        to the study as `imputed`, and tables and regressions then use all the imputations.

        Parameters
        ----------
        variables : str | Iterable[str]
            All variables of the later analyses, complete or not.
        scores : str | Iterable[str] | None
            All scores of the later analyses.
        imputations : int | None
            How many, in a study with no scores. Default: 10.
        out : str | PathLike[str] | None
            Write the imputations to this file.

        Returns
        -------
        <id>, <jurisdiction>, imputation
            The student, and the number of the imputation.
        <variable>, <score>
            Each variable completed, and the plausible value that it was imputed with.
        table, file
            With `out`, only these.

        Examples
        --------
        >>> study.impute(["resources", "sex"], scores="composite", out="imputed.parquet")

        References
        ----------
        Chained equations (van Buuren, 2018), with a random intercept for each school.

        See Also
        --------
        docs/imputation.md
        """

    def wald(self, formula: str, tests: str | Iterable[str] | None = None, *, family: str | None = None,
        quantile: float | None = None, penalty: float | None = None, absorb: str | None = None,
        by: str | Iterable[str] | None = None, where: Mapping[str, Any] | str | Iterable[str] | None = None,
        pool: str | None = None, variance: str = 'replicate') -> ResultFrame:
        """Joint tests of a regression's terms.

        Each tests that all the coefficients of some terms are zero: by default of each term, and then of all together.

        Parameters
        ----------
        formula : str
            The model, as in "composite ~ DSEX + ESCS".
        tests : str | Iterable[str] | None
            Terms to test together.
        family : str | None
            Default: logistic for a yes-or-no outcome, else linear. One of linear, logistic, quantile, ridge, huber,
            biweight, minimax, ordinal, multinomial.
        quantile : float | None
            Between 0 and 1; 0.5 is the median.
        penalty : float | None
            Ridge: added to the correlations' diagonal.
        absorb : str | None
            Linear: an effect for each value of this variable, such as the school.
        by : str | Iterable[str] | None
            The variables or expressions to group by.
        where : Mapping[str, Any] | str | Iterable[str] | None
            Keep the students who meet a condition, such as 'ESCS < 0' or COL=V1,V2.
        pool : str | None
            How to pool independent samples, such as countries: total, average or senate.
        variance : str
            replicate, as the design says, or taylor. Default: replicate.

        Returns
        -------
        <by>, <by>_label
            The group's code and label, for each variable of `by`.
        term
            The terms that are tested.
        chi_square, f, df1, df2, p
            Wald's statistic, and its adjusted F with the degrees of freedom and the p-value.
        outcome, n, flag
            As for `regress`.

        Examples
        --------
        >>> study.wald("composite ~ sex + group + question1", "group + question1")

        References
        ----------
        Korn and Graubard's adjusted F.

        See Also
        --------
        docs/regression.md#joint-tests
        """

    def margins(self, formula: str, *, at: Mapping[Any, Any] | None = None, over: str | Iterable[str] | None = None,
        family: str | None = None, quantile: float | None = None, penalty: float | None = None,
        absorb: str | None = None, average: bool = False, members: Any = None, by: str | Iterable[str] | None = None,
        where: Mapping[str, Any] | str | Iterable[str] | None = None, pool: str | None = None,
        variance: str = 'replicate') -> ResultFrame:
        """A regression's predicted means and average marginal effects.

        Predictions are averaged over the students, with each predictor as it is unless `at` sets it. In Python, the result
        of `regress` has the method `margins(at, over)`.

        Parameters
        ----------
        formula : str
            The model, as in "composite ~ DSEX + ESCS".
        at : Mapping[Any, Any] | None
            Give every student these values of a predictor, in turn.
        over : str | Iterable[str] | None
            Average within these groups of students, from the one fit.
        family : str | None
            Default: logistic for a yes-or-no outcome, else linear. One of linear, logistic, quantile, ridge, huber,
            biweight, minimax, ordinal, multinomial.
        quantile : float | None
            Between 0 and 1; 0.5 is the median.
        penalty : float | None
            Ridge: added to the correlations' diagonal.
        absorb : str | None
            Linear: an effect for each value of this variable, such as the school.
        average : bool
            Add the average over the groups of the first `by` variable, such as countries.
        members : Any
            The groups in the average, or a condition such as OECD==1. Default: all.
        by : str | Iterable[str] | None
            The variables or expressions to group by.
        where : Mapping[str, Any] | str | Iterable[str] | None
            Keep the students who meet a condition, such as 'ESCS < 0' or COL=V1,V2.
        pool : str | None
            How to pool independent samples, such as countries: total, average or senate.
        variance : str
            replicate, as the design says, or taylor. Default: replicate.

        Returns
        -------
        <by>, <by>_label, <over>, <over>_label, <at>, <at>_label
            The code and label of the group, and of each value that was set.
        term, label
            predicted_mean; or the predictor, whose effect is a slope, or a category's difference from the reference.
        estimate, se, df, p, ci_low, ci_high
            The estimate, its standard error and degrees of freedom, an effect's test, and the confidence interval.
        outcome
            The category whose probability is predicted.
        n, flag
            The students who are averaged over, and why a number is withheld or needs care.

        Examples
        --------
        >>> study.margins("composite >= Proficient ~ sex * resources", at={"resources": [-1, 1]})
        >>> study.regress("composite ~ sex * resources").margins(over="sex")

        See Also
        --------
        docs/margins.md
        """

    def oaxaca(self, formula: str, between: str, *, method: str = 'twofold', reference: str = 'pooled',
        average: bool = False, members: Any = None, by: str | Iterable[str] | None = None,
        where: Mapping[str, Any] | str | Iterable[str] | None = None, pool: str | None = None,
        variance: str = 'replicate') -> ResultFrame:
        """A gap cut into what the groups' backgrounds explain, and the rest.

        The formula is fitted in both groups by least squares. Group b is the reference of `between`, and a the other.

        Parameters
        ----------
        formula : str
            The model, as in "composite ~ DSEX + ESCS".
        between : str
            A variable with two values among the students, or a condition.
        method : str
            twofold or threefold. Default: twofold.
        reference : str
            Twofold: whose coefficients value the differences: pooled, a or b. Default: pooled.
        average : bool
            Add the average over the groups of the first `by` variable, such as countries.
        members : Any
            The groups in the average, or a condition such as OECD==1. Default: all.
        by : str | Iterable[str] | None
            The variables or expressions to group by.
        where : Mapping[str, Any] | str | Iterable[str] | None
            Keep the students who meet a condition, such as 'ESCS < 0' or COL=V1,V2.
        pool : str | None
            How to pool independent samples, such as countries: total, average or senate.
        variance : str
            replicate, as the design says, or taylor. Default: replicate.

        Returns
        -------
        <by>, <by>_label
            The group's code and label, for each variable of `by`.
        part, term, label
            The means and the gap; then each part, such as explained, in all and by term.
        estimate, se, df, p, ci_low, ci_high
            The estimate, its standard error and degrees of freedom, its test against zero, and its confidence interval.
        outcome, n, flag
            As for `regress`.

        Examples
        --------
        >>> study.oaxaca("composite ~ resources + group", "sex")

        References
        ----------
        Oaxaca (1973), Blinder (1973), and Jann (2008) for the pooled coefficients.

        See Also
        --------
        docs/oaxaca.md
        """

    def commonality(self, formula: str, groups: Mapping[Any, Any] | None = None, *,
        by: str | Iterable[str] | None = None, where: Mapping[str, Any] | str | Iterable[str] | None = None,
        pool: str | None = None, variance: str = 'replicate') -> ResultFrame:
        """R squared cut into what predictors explain alone and in common.

        Each term is a set of predictors, unless one of the `groups` holds it.

        Parameters
        ----------
        formula : str
            The model, as in "composite ~ DSEX + ESCS".
        groups : Mapping[Any, Any] | None
            Terms that count as one set.
        by : str | Iterable[str] | None
            The variables or expressions to group by.
        where : Mapping[str, Any] | str | Iterable[str] | None
            Keep the students who meet a condition, such as 'ESCS < 0' or COL=V1,V2.
        pool : str | None
            How to pool independent samples, such as countries: total, average or senate.
        variance : str
            replicate, as the design says, or taylor. Default: replicate.

        Returns
        -------
        <by>, <by>_label
            The group's code and label, for each variable of `by`.
        term, part
            The sets, and whether the row is their unique part, their common part or the total.
        estimate, se, df, ci_low, ci_high
            That part of R squared, its standard error and degrees of freedom, and its confidence interval.
        percent
            Of the total.
        outcome, n, flag
            As for `regress`.

        Examples
        --------
        >>> study.commonality("composite ~ sex + resources + question1", {"home": "resources + question1"})

        See Also
        --------
        docs/regression.md#shares-of-variance
        """

    def criterion_scaling(self, formula: str, *, by: str | Iterable[str] | None = None,
        where: Mapping[str, Any] | str | Iterable[str] | None = None, pool: str | None = None,
        variance: str = 'replicate') -> ResultFrame:
        """Regression on categories that each stand for their mean outcome.

        Parameters
        ----------
        formula : str
            The model, as in "composite ~ DSEX + ESCS".
        by : str | Iterable[str] | None
            The variables or expressions to group by.
        where : Mapping[str, Any] | str | Iterable[str] | None
            Keep the students who meet a condition, such as 'ESCS < 0' or COL=V1,V2.
        pool : str | None
            How to pool independent samples, such as countries: total, average or senate.
        variance : str
            replicate, as the design says, or taylor. Default: replicate.

        Returns
        -------
        <by>, <by>_label
            The group's code and label, for each variable of `by`.
        term, statistic
            The r_squared of all the terms and of each alone, and each one's slope when they stand together.
        estimate, se, df, ci_low, ci_high
            The estimate, its standard error and degrees of freedom, and its confidence interval.
        outcome, n, flag
            As for `regress`.

        Examples
        --------
        >>> study.criterion_scaling("composite ~ school + sex:group")

        References
        ----------
        Beaton (1969).

        See Also
        --------
        docs/regression.md#shares-of-variance
        """

    def average_response(self, formula: str, plausible_values: int = 0, *, by: str | Iterable[str] | None = None,
        where: Mapping[str, Any] | str | Iterable[str] | None = None, pool: str | None = None,
        variance: str = 'replicate') -> ResultFrame:
        """Regression of the average of exercises of which each student took a few, as in "w1 + w2 + w3 ~ DSEX".

        Parameters
        ----------
        formula : str
            The model, as in "composite ~ DSEX + ESCS".
        plausible_values : int
            Give each student this many values instead. Default: 0.
        by : str | Iterable[str] | None
            The variables or expressions to group by.
        where : Mapping[str, Any] | str | Iterable[str] | None
            Keep the students who meet a condition, such as 'ESCS < 0' or COL=V1,V2.
        pool : str | None
            How to pool independent samples, such as countries: total, average or senate.
        variance : str
            replicate, as the design says, or taylor. Default: replicate.

        Returns
        -------
        <by>, <by>_label, term, label, estimate, se, df, p, ci_low, ci_high, n, flag
            As for `regress`.
        id, average_pv<m>
            With `plausible_values`, in place of those: a row for each student, in the order of the student files.

        Examples
        --------
        >>> import pandas as pd
        >>> students = pd.read_parquet("demo/students.parquet")
        >>> exercises = groupscore.Study({"lake": "exercises", "students": students, "design": {"method": "srs"}})
        >>> _ = exercises.ingest()
        >>> exercises.average_response("item001 + item016 + item031 ~ C(sex)")

        References
        ----------
        Beaton and Johnson (1990).

        See Also
        --------
        docs/regression.md#average-response-method
        """

    def perturbation(self, formula: str, rounding: Mapping[Any, Any], replications: int = 1000, *,
        by: str | Iterable[str] | None = None, where: Mapping[str, Any] | str | Iterable[str] | None = None,
        pool: str | None = None, variance: str = 'replicate') -> ResultFrame:
        """How much a regression owes to the rounding of its data.

        The model is fitted to many data sets that all round to this one.

        Parameters
        ----------
        formula : str
            The model, as in "composite ~ DSEX + ESCS".
        rounding : Mapping[Any, Any]
            A variable and its unit of rounding.
        replications : int
            How many data sets. Default: 1000.
        by : str | Iterable[str] | None
            The variables or expressions to group by.
        where : Mapping[str, Any] | str | Iterable[str] | None
            Keep the students who meet a condition, such as 'ESCS < 0' or COL=V1,V2.
        pool : str | None
            How to pool independent samples, such as countries: total, average or senate.
        variance : str
            replicate, as the design says, or taylor. Default: replicate.

        Returns
        -------
        <by>, <by>_label, term, label, estimate, se, p, outcome, n, flag
            As for `regress`.
        perturbed_mean, perturbed_sd, perturbed_low, perturbed_high, percent_opposite_sign
            The coefficient's mean, SD and middle 95% over the data sets, and how many of them reverse it.
        limit
            The fit to all the data sets together.
        perturbation_index
            Near 1 or above, rounding decides the result.

        Examples
        --------
        >>> study.perturbation("composite ~ sex + resources", {"resources": 0.5}, replications=40)

        References
        ----------
        Beaton, Rubin and Barone (1976).

        See Also
        --------
        docs/regression.md#checks-of-a-linear-regression
        """

    def signed_permutation(self, formula: str, *, by: str | Iterable[str] | None = None,
        where: Mapping[str, Any] | str | Iterable[str] | None = None, pool: str | None = None,
        variance: str = 'replicate') -> ResultFrame:
        """How much a regression owes to the signs and order of its residuals.

        Parameters
        ----------
        formula : str
            The model, as in "composite ~ DSEX + ESCS".
        by : str | Iterable[str] | None
            The variables or expressions to group by.
        where : Mapping[str, Any] | str | Iterable[str] | None
            Keep the students who meet a condition, such as 'ESCS < 0' or COL=V1,V2.
        pool : str | None
            How to pool independent samples, such as countries: total, average or senate.
        variance : str
            replicate, as the design says, or taylor. Default: replicate.

        Returns
        -------
        <by>, <by>_label, term, label, estimate, se, p, outcome, n, flag
            As for `regress`.
        permutation_sd
            The coefficient's SD over every permutation of the residuals with every choice of signs.
        percent_opposite_sign
            Of those fits, by the normal approximation.
        overall_p
            The share of them that lie as far from the slopes as zero does.

        Examples
        --------
        >>> study.signed_permutation("composite ~ sex + resources")

        References
        ----------
        Beaton (1981).

        See Also
        --------
        docs/regression.md#checks-of-a-linear-regression
        """

    def guessing(self, formula: str, *, show: str = 'models', membership: str | None = None,
        school_effects: bool = False, by: str | Iterable[str] | None = None,
        where: Mapping[str, Any] | str | Iterable[str] | None = None, pool: str | None = None,
        variance: str = 'replicate') -> ResultFrame:
        """Compare the 2PL, 3PL, 4PL, polynomial curves and a class of students who only guess.

        Parameters
        ----------
        formula : str
            A subscale, or as in "algebra ~ DSEX".
        show : str
            models, or items: whether the data identify each c. Default: models.
        membership : str | None
            Engagement: what predicts guessing.
        school_effects : bool
            Engagement: schools differ in ability and guessing.
        by : str | Iterable[str] | None
            The variables or expressions to group by.
        where : Mapping[str, Any] | str | Iterable[str] | None
            Keep the students who meet a condition, such as 'ESCS < 0' or COL=V1,V2.
        pool : str | None
            How to pool independent samples, such as countries: total, average or senate.
        variance : str
            replicate, as the design says, or taylor. Default: replicate.

        Returns
        -------
        <by>, <by>_label
            The group's code and label, for each variable of `by`.
        model, log_likelihood, parameters, aic, bic, bic_above_best
            For the `models`: each one's fit.
        item, slope, b, c, se, interval_width, floor_share, correlation, identified
            For the `items`: the 3PL's estimates, the width of c's interval, the share of students who show the floor, the
            correlation of the errors of b and c, and whether the data identify c.
        n, flag
            The students in the fit, and what is wrong with a model or an item.

        Examples
        --------
        >>> study.guessing("geometry", show="items", where={"state": "Texas"})

        See Also
        --------
        docs/mixtures.md#guessing-and-engagement
        """

    def factors(self, *, factors: Any = None, testlets: Any = None, bifactor: bool = False,
        dimensions: int | None = None, columns: str | Iterable[str] | None = None, model: str | None = None,
        where: Mapping[str, Any] | str | Iterable[str] | None = None, variance: str = 'replicate') -> ResultFrame:
        """Testlet, bifactor, confirmatory and exploratory models of item responses.

        By default there is a factor for each subscale, or one for a file. `factors` and `testlets` are sets of items, as in
        {"reading": "A*,B*"}, or a column of the item table. Guessing parameters are held at the run's.

        Parameters
        ----------
        factors : Any
            A factor's items.
        testlets : Any
            A testlet's items, or a column of the item table.
        bifactor : bool
            Give items their own slopes on testlets.
        dimensions : int | None
            So many exploratory factors.
        columns : str | Iterable[str] | None
            The items, or a study's subscales, to use.
        model : str | None
            Default: a study's own models; 2pl for a file. One of rasch, pcm, 2pl, gpcm, grm.
        where : Mapping[str, Any] | str | Iterable[str] | None
            Keep the students who meet a condition, such as 'ESCS < 0' or COL=V1,V2.
        variance : str
            replicate, as the design says, or taylor. Default: replicate.

        Returns
        -------
        term, item, factor
            slope, intercept, loading, variance, correlation or explained_common_variance, and what it belongs to.
        estimate, se, df, p, ci_low, ci_high
            The estimate, its standard error and degrees of freedom, its test against zero, and its confidence interval.
        log_likelihood, parameters, aic, bic
            Of the whole model.
        n, flag
            The students in the fit, and whether a parameter is fixed or at its bound.

        Examples
        --------
        >>> study.factors(columns="number", testlets="block", model="Rasch", where={"state": "Texas"})

        See Also
        --------
        docs/mixtures.md#factors-and-testlets
        """

    def diagnose(self, q_matrix: Any, *, model: str = 'gdina', show: str = 'mastery',
        by: str | Iterable[str] | None = None, where: Mapping[str, Any] | str | Iterable[str] | None = None,
        out: str | PathLike[str] | None = None) -> ResultFrame:
        """Mastery of attributes, by DINA or G-DINA from a Q-matrix.

        The items are fitted to all the selected students. Each group's mastery is then fitted with the items held, and its
        error includes theirs.

        Parameters
        ----------
        q_matrix : Any
            A table with `item`, and a column for each attribute: 1 if the item needs it.
        model : str
            dina: an item needs all its attributes. gdina: each combination has its own chance. Default: gdina.
        show : str
            The table. One of mastery, profiles, items, students. Default: mastery.
        by : str | Iterable[str] | None
            The variables or expressions to group by.
        where : Mapping[str, Any] | str | Iterable[str] | None
            Keep the students who meet a condition, such as 'ESCS < 0' or COL=V1,V2.
        out : str | PathLike[str] | None
            Write the students to this file, a batch at a time.

        Returns
        -------
        <by>, <by>_label
            The group's code and label, for each variable of `by`.
        attribute, profile
            What is mastered: one attribute, or exactly those of the profile. For a student, the likeliest profile.
        item, term
            For items: guess or slip, or under G-DINA the attributes that give this chance of success.
        estimate, se, df, ci_low, ci_high
            A group's percentage or an item's probability, its standard error and degrees of freedom, and its interval.
        log_likelihood, parameters, aic, bic
            For items: of the whole model.
        n, flag
            The students who answered the item, or one that needs the attribute; why a number is withheld or needs care.
        id, <attribute>_mastery, profile_probability, items
            For students: the probabilities of each attribute and of the likeliest profile, and the responses scored.
        table, file
            With `out`, only these.

        Examples
        --------
        >>> items = study.export("items").query("max_score == 1")
        >>> q = items[["item"]].assign(number=items.subscale == "number", other=items.subscale != "number")
        >>> study.diagnose(q, by="sex", where={"state": "Texas"})

        See Also
        --------
        docs/diagnosis.md
        """

    def growth(self, score: str, previous: str | Iterable[str] | None = None, method: str = 'percentile', *,
        show: str | None = None, by: str | Iterable[str] | None = None,
        where: Mapping[str, Any] | str | Iterable[str] | None = None, within: str | Iterable[str] | None = None,
        errors: str | Iterable[str] | None = None, reliability: float | str | Iterable[float] | None = None,
        covariates: str | Iterable[str] | None = None, cuts: float | str | Iterable[float] | None = None,
        previous_cuts: float | str | Iterable[float] | None = None,
        times: float | str | Iterable[float] | None = None) -> ResultFrame:
        """Growth percentiles, gains and value added, from the same students' scores over time.

        The data have a row for each student and a column for each wave. `previous` goes back in time: last year's score
        comes first. On a study the scores may be plausible values that were drawn together.

        Parameters
        ----------
        score : str
            This year's score.
        previous : str | Iterable[str] | None
            The earlier scores, the latest first. Default: a study's earlier waves.
        method : str
            What to estimate. One of percentile, gain, value-added. Default: percentile.
        show : str | None
            groups; or students for percentile, as with no `by`; transitions for gain; model for value-added.
        by : str | Iterable[str] | None
            The variables or expressions to group by.
        where : Mapping[str, Any] | str | Iterable[str] | None
            Keep the students who meet a condition, such as 'ESCS < 0' or COL=V1,V2.
        within : str | Iterable[str] | None
            Compare students with those alike in these, such as the grade.
        errors : str | Iterable[str] | None
            The previous scores' columns of standard errors.
        reliability : float | str | Iterable[float] | None
            Of the previous scores, inside `within`: one for each, or for all.
        covariates : str | Iterable[str] | None
            Further numbers or conditions that value added allows for.
        cuts : float | str | Iterable[float] | None
            The scores to reach, or the levels of transitions.
        previous_cuts : float | str | Iterable[float] | None
            The previous score's levels, if they differ.
        times : float | str | Iterable[float] | None
            The waves' times, rising. Default: years in the names, or a unit apart.

        Returns
        -------
        id, percentile, priors
            For percentile with no `by`: each student, the percentile from 1 to 99, and how many previous scores it rests
            on. A file with no ids gives its `row`.
        needed_<cut>
            With `cuts`: the percentile that the student needed to reach each.
        <by>, <by>_label
            The group.
        term
            median, for percentile. For gain: each wave's mean and the gain; past two waves also each step's gain, the slope
            and the acceleration. effect, for value-added.
        from, to
            For transitions, the levels. The estimate is a percentage of those who began in `from`.
        estimate, se, df, ci_low, ci_high, n, flag
            As in `estimate`.
        unshrunk, unshrunk_se
            For value-added: the effect from the group's own students alone.

        Examples
        --------
        >>> study.growth("algebra", "geometry", "gain", by="sex")

        References
        ----------
        Betebenner (2009) for growth percentiles, and Fuller (1987) for regression with errors of measurement.

        See Also
        --------
        docs/growth.md
        """

    def validity(self, criterion: str, score: str, *, given: str | Iterable[str] | None = None,
        reliability: Mapping[Any, Any] | None = None, by: str | Iterable[str] | None = None,
        where: Mapping[str, Any] | str | Iterable[str] | None = None) -> ResultFrame:
        """What a test adds to the prediction of a criterion.

        Keep the applicants who were not selected in the data, with no criterion: their predictors give the correction for
        restriction of range.

        Parameters
        ----------
        criterion : str
            What is to be predicted, such as later grades.
        score : str
            The test.
        given : str | Iterable[str] | None
            The predictors that are already in use.
        reliability : Mapping[Any, Any] | None
            Of the criterion or a predictor; repeat for each.
        by : str | Iterable[str] | None
            The variables or expressions to group by.
        where : Mapping[str, Any] | str | Iterable[str] | None
            Keep the students who meet a condition, such as 'ESCS < 0' or COL=V1,V2.

        Returns
        -------
        <by>, <by>_label
            The group.
        correction
            none, and then each that applies, on top of those before it: range, and the unreliability of the criterion and
            of the predictors.
        term
            r, of the test alone; r2_given and r2_all, without the test and with it; their difference, the increment; and
            its signed root, the semipartial correlation.
        estimate, se, df, ci_low, ci_high, flag
            As in `estimate`.
        n, applicants
            The students with the criterion, and all who have the predictors.

        Examples
        --------
        >>> study.validity("algebra", "geometry", given="resources")

        References
        ----------
        Lawley (1943) for selection on several variables, and Spearman's correction for attenuation.

        See Also
        --------
        docs/growth.md#incremental-validity
        """

    def reliability(self, show: str = 'test', *, by: str | Iterable[str] | None = None, per: str | None = None,
        booklets: Any = None, where: Mapping[str, Any] | str | Iterable[str] | None = None) -> ResultFrame:
        """Classical statistics of a test, its items and their options.

        Parameters
        ----------
        show : str
            The table. One of test, items, options, positions, irt. Default: test.
        by : str | Iterable[str] | None
            The variables or expressions to group by.
        per : str | None
            The items that make one test: a block, form or subscale, or the pool.
        booklets : Any
            For positions: each booklet's blocks and positions.
        where : Mapping[str, Any] | str | Iterable[str] | None
            Keep the students who meet a condition, such as 'ESCS < 0' or COL=V1,V2.

        Returns
        -------
        <by>, <by>_label, section
            The group, and the set of items that is taken for one test.
        statistic, estimate, se
            For the test: alpha with its design-based error, and its kin. For irt: the reliability of each subscale, by the
            items that each student met.
        item, subscale, mean, difficulty, sd, item_total, item_rest, biserial, biserial_rest, alpha, alpha_if_deleted
            For items: the mean score, the same over the top score, and correlations with the total and the rest score.
        percent_omitted, percent_not_reached
            For items.
        status
            Where a study has field-test items. Their total and rest score are both the operational total.
        code, kind, points, students, percent, mean_rest, point_biserial
            For options: each response code, how many gave it, and how they did on the other items.
        block, position, term, difference, difference_se, df, p, p_unadjusted
            For positions: a percentage, and its difference from the block's earliest position.
        n, weighted_n, flag
            The students, the sum of their weights, and any finding.

        Examples
        --------
        >>> study.reliability(per="form", by="sex")
        >>> study.reliability("options")

        References
        ----------
        docs/item-analysis.md defines each statistic.

        See Also
        --------
        docs/item-analysis.md#classical-statistics
        """

    def fit(self, show: str = 'items', *, by: str | Iterable[str] | None = None, per: str | None = None,
        replications: int | None = None, factors: int | None = None,
        where: Mapping[str, Any] | str | Iterable[str] | None = None) -> ResultFrame:
        """Item fit, the Wright map, local dependence, dimensionality, and the fit of the whole model.

        Parameters
        ----------
        show : str
            The table. One of items, curves, q3, rosenbaum, parallel, factors, simulation, wright. Default: items.
        by : str | Iterable[str] | None
            The variables or expressions to group by.
        per : str | None
            The items that make one test: a block, form or subscale, or the pool.
        replications : int | None
            For parallel and simulation. Default: 100.
        factors : int | None
            The most factors to compare. Default: 2.
        where : Mapping[str, Any] | str | Iterable[str] | None
            Keep the students who meet a condition, such as 'ESCS < 0' or COL=V1,V2.

        Returns
        -------
        <by>, <by>_label, section, item, subscale, other, statistic
            What a row is about: its group, and its item, pair of items or statistic.
        rmsd, md, s_x2, df, misfit
            For items: the distances between the observed and the expected curve, and S-X2 with its effect size.
        infit, outfit, displacement
            For items: the mean squares, and how much harder than its given parameters say an item is, on theta.
        status
            Where a study has field-test items.
        deff
            For items and pairs: how many times clustering inflates the test's statistic or variance. `p` allows for it.
        theta, observed, expected, share
            For curves: the mean scores at each theta, and the share of the students there.
        kind, step, score, percent
            For wright: a band of students with its middle and its percent, or an item's step with its threshold.
        q3, adjusted, z
            For pairs: Yen's Q3, the same about 0 under the model, or Rosenbaum's test.
        factor, eigenvalue, percent, chance_mean, chance_95, retained
            For parallel.
        factors, log_likelihood, parameters, aic, bic, chi_square, preferred
            For factors.
        simulated, simulated_sd
            For simulation: the mean and SD of the statistic over the simulated data sets.
        gap_sd
            For simulation: the error behind `z`, which is `simulated_sd` or, if larger, the design's error of the gap.
        p, p_unadjusted
            With Benjamini and Hochberg's adjustment over a group's items or pairs, and without.
        n, flag
            The students, and any finding.

        Examples
        --------
        >>> study.fit(where={"state": "Texas"})

        References
        ----------
        Orlando and Thissen (2000) and Kang and Chen (2008) for S-X2; Yen (1984); Rosenbaum (1984); Horn (1965).

        See Also
        --------
        docs/fit-and-dif.md#item-fit
        """

    def dif(self, by: str | Iterable[str] | None = None, method: str = 'mh', *, reference: Any = None,
        per: str | None = None, purify: bool = False,
        where: Mapping[str, Any] | str | Iterable[str] | None = None) -> ResultFrame:
        """Differential item functioning: each group against a reference group.

        Parameters
        ----------
        by : str | Iterable[str] | None
            The variables whose groups are compared.
        method : str
            mh (with the SMD for polytomous items), smd or irt. Default: mh.
        reference : Any
            The reference group, or one for each variable. Default: the lowest code.
        per : str | None
            The items that make one test: a block, form or subscale, or the pool.
        purify : bool
            Repeat without the items of category B or C in the anchor, until they stay the same.
        where : Mapping[str, Any] | str | Iterable[str] | None
            Keep the students who meet a condition, such as 'ESCS < 0' or COL=V1,V2.

        Returns
        -------
        variable, focal, focal_label, reference, reference_label, item, subscale
            The two groups, and the item.
        term, estimate, se, df
            mh_d_dif, smd or shift. It is negative where the item is harder for the focal group.
        p, p_unadjusted
            With Benjamini and Hochberg's adjustment over a focal group's items, and without.
        category
            ETS's or NAEP's, which rests on `p_unadjusted`.
        smd, smd_in_sd
            The standardised mean difference, in points and in the item's SD.
        plain_estimate, plain_se, plain_p, odds_ratio, chi_square, chi_square_uncorrected
            The textbook's statistics, which keep the bias of matching on an unreliable total.
        delta
            For irt: the shift on the ETS delta scale.
        anchor
            With `purify`: whether the item stayed in the total, or in the anchor.
        status
            Where a study has field-test items, which mh and smd test too.
        n_focal, n_reference, flag
            The matched students, and the finding in words.

        Examples
        --------
        >>> study.dif("group", reference="Town")

        References
        ----------
        Robins, Breslow and Greenland (1986) for the error; Shealy and Stout (1993) for the bias; Glas (1998) for irt;
        Holland and Thayer (1988) for purification.

        See Also
        --------
        docs/fit-and-dif.md#dif
        """

    def score(self, method: str | None = None, *, person_fit: bool = False,
        prior: float | str | Iterable[float] | None = None, scale: float | str | Iterable[float] | None = None,
        students: Any = None, out: str | PathLike[str] | None = None,
        where: Mapping[str, Any] | str | Iterable[str] | None = None, lowest: float | None = None,
        highest: float | None = None, rounding: float | None = None,
        levels: float | str | Iterable[float] | Mapping[str, float] | None = None) -> ResultFrame:
        """A score for each student. Group results need plausible values instead.

        Parameters
        ----------
        method : str | None
            From the pattern: eap, map or wle. From the raw score: sum (its EAP), sum-wle or tcc. Default: a study's;
            else wle with limits, rounding or levels, and eap without.
        person_fit : bool
            Add lz and its p.
        prior : float | str | Iterable[float] | None
            The mean and SD of the population on theta.
        scale : float | str | Iterable[float] | None
            From theta to the reporting scale.
        students : Any
            Further students, to score under the run's items and population model.
        out : str | PathLike[str] | None
            Write the students to this file, a batch at a time.
        where : Mapping[str, Any] | str | Iterable[str] | None
            Keep the students who meet a condition, such as 'ESCS < 0' or COL=V1,V2.
        lowest : float | None
            The lowest obtainable score.
        highest : float | None
            The highest obtainable score.
        rounding : float | None
            Round scores to a multiple of this.
        levels : float | str | Iterable[float] | Mapping[str, float] | None
            Each level's lowest score. Default, in a study: its levels.

        Returns
        -------
        id
            The student, with any variables within which the id is unique. A file with no ids gives its `row`.
        <subscale>, <subscale>_se
            The score on the reporting scale, and its error. wle, sum-wle and tcc also give the composite.
        <subscale>_raw, <subscale>_level
            For sum-wle and tcc, the raw score. Where there are levels, the student's.
        items
            The responses that were scored.
        lz, lz_p, flag
            With `person_fit`: Snijders's statistic and its lower tail.
        <score>_mean, <score>_sd, <score>_pv1 and so on, flag
            With `students`, in place of the scores: each one's posterior and plausible values, and any reason for care.
        table, file
            With `out`, only these.

        Examples
        --------
        >>> study.score("wle", person_fit=True, where={"state": "Texas"})
        >>> study.score(students="demo/students.parquet")

        References
        ----------
        Warm's weighted likelihood. Snijders (2001) and Sinharay (2016) for person fit.

        See Also
        --------
        docs/item-analysis.md#individual-scores
        """

    def information(self, show: str = 'test', *, method: str | None = None,
        at: float | str | Iterable[float] | None = None, per: str | None = None,
        prior: float | str | Iterable[float] | None = None, lowest: float | None = None, highest: float | None = None,
        rounding: float | None = None,
        levels: float | str | Iterable[float] | Mapping[str, float] | None = None) -> ResultFrame:
        """Test response and information functions, conditional errors, and raw-to-scale tables.

        Parameters
        ----------
        show : str
            The table. One of test, items, sums, reliability. Default: test.
        method : str | None
            How a raw score converts: wle, tcc (the inverse test curve) or eap. Default: a study's, else wle.
        at : float | str | Iterable[float] | None
            Values of theta. Default: -4 to 4 SDs of the population, in quarters.
        per : str | None
            The items that make one test: a block, form or subscale, the pool, or those that each student met.
        prior : float | str | Iterable[float] | None
            The mean and SD of the population on theta.
        lowest : float | None
            The lowest obtainable score.
        highest : float | None
            The highest obtainable score.
        rounding : float | None
            Round scores to a multiple of this.
        levels : float | str | Iterable[float] | Mapping[str, float] | None
            Each level's lowest score. Default, in a study: its levels.

        Returns
        -------
        section, subscale, item
            The set of items, or the item.
        theta, score
            The point on theta, and on the reporting scale.
        expected_score, proportion, information
            The raw score that is expected there, the same as a share of the top score, and Fisher's information.
        csem_raw, csem_theta, csem_score, csem_sum
            The conditional errors of the raw score, of theta, of the reported score, and of a converted summed score.
        sum, theta_se, score_se, level, percent, flag
            For sums: the raw score, the errors and level of its conversion, and the students who are expected to have it.
        statistic, estimate
            For reliability.

        Examples
        --------
        >>> groupscore.information("demo/items.csv", at=[-1, 0, 1], scale=[250, 50])
        >>> study.information("sums", method="tcc", lowest=100, highest=400, rounding=1)

        References
        ----------
        Warm (1989); Kolen, Zeng and Hanson (1996) for the error of a converted score.

        See Also
        --------
        docs/item-analysis.md#information-and-conditional-errors
        """

    def gstudy(self, design: str, *, score: str | Iterable[str] | None = None, object: str | None = None,
        fixed: str | Iterable[str] | None = None, multivariate: str | None = None, method: str = 'auto',
        by: str | Iterable[str] | None = None,
        where: Mapping[str, Any] | str | Iterable[str] | None = None) -> ResultFrame:
        """Variance components of a generalizability study.

        A file has a row for each `score` and a column for each facet. In a study the facets are student, school, any
        variable and any column of the item table, and the scores are the items' unless `score` names others. Several
        scores, or the levels of the facet `multivariate`, are variables with covariances.

        Parameters
        ----------
        design : str
            Such as "person x (rater:task)", where raters are nested in tasks.
        score : str | Iterable[str] | None
            The scores' columns, or a study's scores or variables.
        object : str | None
            What is measured. Default: the persons.
        fixed : str | Iterable[str] | None
            The facets that are not generalised over.
        multivariate : str | None
            A facet whose levels are variables.
        method : str
            anova, reml, or auto: REML for an unbalanced design. Default: auto.
        by : str | Iterable[str] | None
            The variables or expressions to group by.
        where : Mapping[str, Any] | str | Iterable[str] | None
            Keep the students who meet a condition, such as 'ESCS < 0' or COL=V1,V2.

        Returns
        -------
        <by>, <by>_label
            The group's code and label, for each variable of `by`.
        variable, other
            With several variables: the pair. Where they differ, the row holds a covariance component.
        effect
            Its facets, the outer one first. `residual` has them all.
        variance, se, percent, correlation
            The component, its standard error, and its share of the total or, for a covariance, its correlation.
        df, mean_square
            The ANOVA table of a balanced design.
        anova
            Beside REML, which stops at 0: the ANOVA estimate.
        levels, method
            The effect's number of levels, and whether ANOVA or REML was used.
        flag
            A negative component, or one that is not identified.

        Examples
        --------
        >>> study.gstudy("student x item", where={"state": "Texas"})

        References
        ----------
        Henderson's first method, and restricted maximum likelihood. The designs are written as Brennan writes them.

        See Also
        --------
        docs/generalizability.md#variance-components
        """

    def dstudy(self, design: str, *, sizes: Mapping[Any, Any] | None = None, target: float | None = None,
        coefficient: str = 'generalizability', costs: Mapping[Any, Any] | None = None, d_design: str | None = None,
        weights: float | str | Iterable[float] | None = None, score: str | Iterable[str] | None = None,
        object: str | None = None, fixed: str | Iterable[str] | None = None, multivariate: str | None = None,
        method: str = 'auto', by: str | Iterable[str] | None = None,
        where: Mapping[str, Any] | str | Iterable[str] | None = None) -> ResultFrame:
        """The reliability of a mean score, as observed or under other designs; also of school means and of growth.

        The scores and facets are as in `gstudy`. "(student:school) x item" with object="school" judges school means.

        Parameters
        ----------
        design : str
            Such as "person x (rater:task)", where raters are nested in tasks.
        sizes : Mapping[Any, Any] | None
            Numbers of levels. Each combination is a plan.
        target : float | None
            Find the cheapest designs that reach this coefficient.
        coefficient : str
            For the target: generalizability or dependability. Default: generalizability.
        costs : Mapping[Any, Any] | None
            The price of a level of a facet, or of "task x rater".
        d_design : str | None
            The design to plan for, if it nests more.
        weights : float | str | Iterable[float] | None
            Of the parts, in order; -1,1 gives growth.
        score : str | Iterable[str] | None
            The scores' columns, or a study's scores or variables.
        object : str | None
            What is measured. Default: the persons.
        fixed : str | Iterable[str] | None
            The facets that are not generalised over.
        multivariate : str | None
            A facet whose levels are variables.
        method : str
            anova, reml, or auto: REML for an unbalanced design. Default: auto.
        by : str | Iterable[str] | None
            The variables or expressions to group by.
        where : Mapping[str, Any] | str | Iterable[str] | None
            Keep the students who meet a condition, such as 'ESCS < 0' or COL=V1,V2.

        Returns
        -------
        <by>, <by>_label
            The group's code and label, for each variable of `by`.
        variable, weight
            With several variables: each one with its weight, and then their composite.
        n_<facet>
            The plan's number of levels of each facet.
        universe_variance, relative_error_variance, absolute_error_variance
            Of the object's mean score.
        generalizability, dependability, generalizability_se, dependability_se
            The coefficients for relative and for absolute decisions, and their errors where there are replicates.
        cost
            With `costs` or a `target`: the price of measuring one object.
        flag
            What was assumed, or that no design reaches the target.

        Examples
        --------
        >>> study.dstudy("student x item", sizes={"item": [20, 40]}, where={"state": "Texas"})

        References
        ----------
        Generalizability theory, as Brennan sets it out.

        See Also
        --------
        docs/generalizability.md#d-studies
        """

    def composite(self, *, score: str | Iterable[str] | None = None,
        reliability: float | str | Iterable[float] | None = None, parts: Mapping[Any, Any] | None = None,
        weights: float | str | Iterable[float] | None = None, standardise: bool = False,
        by: str | Iterable[str] | None = None,
        where: Mapping[str, Any] | str | Iterable[str] | None = None) -> ResultFrame:
        """The reliability of a composite or a difference, its parts' weights, and whether subscores add value.

        The parts are `score` columns, each with its `reliability`; or sets of items, by name or glob in `parts`, or by
        the subscales of the table `items` or of the study.

        Parameters
        ----------
        score : str | Iterable[str] | None
            The scores' columns, or a study's scores or variables.
        reliability : float | str | Iterable[float] | None
            Of each score.
        parts : Mapping[Any, Any] | None
            A part's items.
        weights : float | str | Iterable[float] | None
            Of the parts, in order; -1,1 gives growth.
        standardise : bool
            Weight the parts' z-scores.
        by : str | Iterable[str] | None
            The variables or expressions to group by.
        where : Mapping[str, Any] | str | Iterable[str] | None
            Keep the students who meet a condition, such as 'ESCS < 0' or COL=V1,V2.

        Returns
        -------
        <by>, <by>_label
            The group's code and label, for each variable of `by`.
        part, term
            A part, or `composite`; and its reliability, SD, a weight, or one of Haberman's measures.
        estimate, se, df
            The estimate, its standard error and its degrees of freedom.
        n
            The students.
        flag
            Whether a subscore adds value, or what is wrong with an estimate.

        Examples
        --------
        >>> study.composite(where={"state": "Texas"})

        References
        ----------
        Haberman's proportional reduction in mean squared error. A part made of items has coefficient alpha.

        See Also
        --------
        docs/generalizability.md#composites-differences-and-subscores
        """

    def decisions(self, cuts: float | str | Iterable[float] | Mapping[str, float] | None = None,
        method: str | None = None, *, score: str | None = None, reliability: float | None = None,
        min_score: float = 0.0, max_score: float | None = None, columns: str | Iterable[str] | None = None,
        by: str | Iterable[str] | None = None,
        where: Mapping[str, Any] | str | Iterable[str] | None = None) -> ResultFrame:
        """The accuracy and consistency of classifications.

        livingston-lewis takes a `score` column with its `reliability` and range, or item `columns`. lee (cuts on the
        summed score) and rudner (cuts on theta) take the parameters in `items`, and either a `score` column of thetas or
        a normal `prior`. In a study the cuts of both are on the reporting scale, and default to the score's `levels`.

        Parameters
        ----------
        cuts : float | str | Iterable[float] | Mapping[str, float] | None
            The cut scores. Default, in a study: its levels.
        method : str | None
            livingston-lewis, lee or rudner. Default: rudner in a study, lee with items, else the first.
        score : str | None
            A study's score, or a column of totals or thetas.
        reliability : float | None
            For livingston-lewis. Default: the items' alpha.
        min_score : float
            The lowest possible score. Default: 0.0.
        max_score : float | None
            The highest possible score.
        columns : str | Iterable[str] | None
            The items that make the total.
        by : str | Iterable[str] | None
            The variables or expressions to group by.
        where : Mapping[str, Any] | str | Iterable[str] | None
            Keep the students who meet a condition, such as 'ESCS < 0' or COL=V1,V2.

        Returns
        -------
        <by>, <by>_label
            The group's code and label, for each variable of `by`.
        cut, term
            A cut, or `all` together; and accuracy, consistency, kappa, false_positive or false_negative. The rows with
            no cut describe Livingston and Lewis's model.
        estimate, se, df
            The estimate and, for lee and rudner in a study, its standard error and degrees of freedom.
        n
            The students.
        flag
            Why there is no estimate.

        Examples
        --------
        >>> study.decisions([250, 300], where={"state": "Texas"})

        References
        ----------
        The methods of Livingston and Lewis, of Lee and of Rudner.

        See Also
        --------
        docs/generalizability.md#decisions
        """

    def raters(self, *, score: str | Iterable[str] | None = None, machine: int | float | str | None = None,
        method: str = 'agreement', steps: str | None = None, show: str | None = None,
        by: str | Iterable[str] | None = None,
        where: Mapping[str, Any] | str | Iterable[str] | None = None) -> ResultFrame:
        """Raters' agreement, severity and drift, many-facet and hierarchical rater models, and a machine's scores.

        There is a `score` column, or a study's variable, for each rater. Or a file has a row for each rating, where
        `person` and any `task` columns name the response.

        Parameters
        ----------
        score : str | Iterable[str] | None
            The scores' columns, or a study's scores or variables.
        machine : int | float | str | None
            Judge this rater against the humans.
        method : str
            Compare the scores, or fit a many-facet Rasch or a hierarchical rater model. One of agreement, facets,
            hierarchical. Default: agreement.
        steps : str | None
            In a model, each task has its own steps, or all share them. Default: partial-credit. One of partial-
            credit, rating-scale.
        show : str | None
            Of a model: its parameters, or each student's measure. One of parameters, students.
        by : str | Iterable[str] | None
            The variables or expressions to group by.
        where : Mapping[str, Any] | str | Iterable[str] | None
            Keep the students who meet a condition, such as 'ESCS < 0' or COL=V1,V2.

        Returns
        -------
        <by>, <by>_label
            The group's code and label, for each variable of `by`.
        rater, cycle
            A rater against the other humans, or `all`; and the cycle, if there are several.
        term
            An agreement, a kappa, an intraclass correlation, a difference, severity or drift; or a model's parameter.
        item, infit, outfit
            In a model: the task or criterion; and for facets, the mean squares of a rater or an item.
        severity, adjustment
            Of a study's `ratings`: the points that a rater took off, and those that the run gave back.
        measure, ratings
            With `show="students"`, after the person: ability in logits, and the ratings that it rests on.
        estimate, se, df
            The estimate, its standard error and its degrees of freedom.
        p, p_unadjusted
            The test of a difference, severity or drift against 0. `p` is adjusted among a group's rows of one term.
        n
            The persons who were rated.
        flag
            A machine that falls short, raters who cannot be compared, or why there is no estimate.

        Examples
        --------
        >>> import pandas as pd
        >>> essays = pd.DataFrame({"Ada": [1, 2, 2, 3, 4, 4, 3, 1], "Ben": [1, 2, 3, 3, 4, 3, 4, 2]})
        >>> groupscore.raters(essays, score=["Ada", "Ben"])

        References
        ----------
        Cohen's and Fleiss's kappas, and Shrout and Fleiss's intraclass correlations. Linacre (1989) for facets. Patz,
        Junker, Johnson and Mariano (2002) and DeCarlo, Kim and Johnson (2011) for the hierarchical rater model.

        See Also
        --------
        docs/raters.md
        """

    def similarity(self, method: str = 'omega', *, within: str | Iterable[str] | None = None, site: str | None = None,
        fdr: float = 0.01, show: str = 'pairs', pair: Any = None,
        where: Mapping[str, Any] | str | Iterable[str] | None = None,
        columns: str | Iterable[str] | None = None) -> ResultFrame:
        """Examinees whose answers are too alike. A flag is a reason to look, not proof.

        A file has a row for each examinee and the option chosen on each item. A study gives its response codes, with
        schools as sites. For a file, all methods but omega and gbt need the `key`.

        Parameters
        ----------
        method : str
            omega, gbt, k, k1, k2, s1, s2 or bellezza. Default: omega.
        within : str | Iterable[str] | None
            Compare only those who share these.
        site : str | None
            Where they sat. Default: the school, or a column named site.
        fdr : float
            The false discovery rate. Default: 0.01.
        show : str
            pairs, examinees, groups or sites. Default: pairs.
        pair : Any
            Every index for these two examinees.
        where : Mapping[str, Any] | str | Iterable[str] | None
            Keep the students who meet a condition, such as 'ESCS < 0' or COL=V1,V2.
        columns : str | Iterable[str] | None
            The items.

        Returns
        -------
        id, other_id, site, other_site
            The likelier copier and the other examinee, and where they sat.
        items, matches, matching_wrong
            The items that both answered, their identical answers, and the wrong ones among those.
        method, statistic
            The index, or `shared answers` for one who gave a group's answers.
        p, p_unadjusted
            `p` is adjusted for the whole search. With `pair` there is no search.
        nominal_p
            With `pair`: the published form of the p-value.
        group, links
            The group that a chain of links makes, and the links of an examinee or of a group.
        examinees, sites, main_site, site_pattern, shared_answers, shared_wrong, ids
            With show="groups": who is in the group, where they sat, and the answers that they share.
        flagged, percent, links_within, links_across
            With show="sites": the site's flagged examinees, and their links.
        flag
            The caution that goes with every finding.

        Examples
        --------
        >>> study.similarity(within="school", show="sites", where={"state": "Texas"})

        References
        ----------
        The indices as the R package CopyDetect 1.3 defines them, with Benjamini and Hochberg's adjustment.

        See Also
        --------
        docs/similarity.md
        """

    def link_bank(self, bank: Any, *, show: str = 'constants', D: float | None = None, without: Any = None,
        subscale: str | None = None, where: Mapping[str, Any] | str | Iterable[str] | None = None) -> ResultFrame:
        """Calibrate a study's items on a bank's scale, with the bank's items held.

        This is fixed-parameter calibration, of each subscale apart.

        Parameters
        ----------
        bank : Any
            Parameters, on the scale to be kept, of some of the study's items.
        show : str
            The table. One of constants, items. Default: constants.
        D : float | None
            The scaling constant of items that state none.
        without : Any
            Items of the bank to estimate afresh.
        subscale : str | None
            Only this subscale. Default: each in turn.
        where : Mapping[str, Any] | str | Iterable[str] | None
            Keep the students who meet a condition, such as 'ESCS < 0' or COL=V1,V2.

        Returns
        -------
        term, estimate, se, df, ci_low, ci_high
            A and B, which are the students' SD and mean on the bank's scale.
        link_error
            The part of the error that comes from the choice of the bank's items.
        n, flag
            The students, and why the link needs care.
        item, model, a, b, c, d<k>, D, max_score, estimated
            With `show` items: the item table on the bank's scale, and whether each item was estimated or held.
        subscale
            If there are several.

        Examples
        --------
        >>> import pandas as pd
        >>> study.link_bank(pd.read_csv("demo/items.csv")[::2], where={"state": "Texas"})

        See Also
        --------
        docs/linking.md
        """

    def link_scores(self, source: str, target: str, method: str = 'moderation', *, target_study: Any = None,
        apply_to: Any = None, show: str | None = None, by: str | Iterable[str] | None = None,
        where: Mapping[str, Any] | str | Iterable[str] | None = None,
        target_where: Mapping[str, Any] | str | Iterable[str] | None = None,
        reliability: float | str | Iterable[float] | None = None, predictors: str | Iterable[str] | None = None,
        at: float | str | Iterable[float] | None = None, pool: str | None = None) -> ResultFrame:
        """Put one assessment's score on the scale of another.

        Parameters
        ----------
        source : str
            The score that is converted.
        target : str
            The score whose scale is kept.
        method : str
            The link. One of moderation, projection, calibration, equal-reliability, common-person. Default:
            moderation.
        target_study : Any
            The study, or its file, that has the target.
        apply_to : Any
            The study whose groups or students are converted.
        show : str | None
            constants, groups (the default with `by` or `apply_to`) or students.
        by : str | Iterable[str] | None
            The variables or expressions to group by.
        where : Mapping[str, Any] | str | Iterable[str] | None
            The students who carry the link.
        target_where : Mapping[str, Any] | str | Iterable[str] | None
            As `where`, for the target score.
        reliability : float | str | Iterable[float] | None
            Of the two scores.
        predictors : str | Iterable[str] | None
            Further predictors of a projection.
        at : float | str | Iterable[float] | None
            Scores to convert, such as cuts.
        pool : str | None
            How to pool independent samples, such as countries: total, average or senate.

        Returns
        -------
        <by>, <by>_label
            With `show` groups: the group's code and label.
        term
            A, B, a predictor, the SD of the residual or noise, or a score of `at`; for a group, its mean or sd.
        estimate, se, df, ci_low, ci_high
            With the errors of every study that takes part.
        n, flag
            The students, and why a number is withheld or needs care.
        id, <target>_linked, <target>_linked_pv<k>
            With `show` students: each one's score, or plausible values, on the target's scale.

        Examples
        --------
        >>> study.link_scores("number", "composite", at=[200, 300])

        See Also
        --------
        docs/linking.md
        """

    def vertical(self, grade: str, method: str = 'concurrent', *, show: str = 'grades',
        base: int | float | str | None = None, grades: Any = None, scaling_test: Any = None, link: str | None = None,
        medians: float | str | Iterable[float] | None = None, at: float | str | Iterable[float] | None = None,
        subscale: str | None = None, where: Mapping[str, Any] | str | Iterable[str] | None = None) -> ResultFrame:
        """Put several grades on one scale, with their growth, spread and separation.

        Parameters
        ----------
        grade : str
            The variable that holds the grade.
        method : str
            The scaling. One of concurrent, separate, multidimensional, thurstone, hieronymus. Default: concurrent.
        show : str
            The table. One of grades, equivalents, items, scores. Default: grades.
        base : int | float | str | None
            The grade with mean 0 and SD 1. Default: the first.
        grades : Any
            The grades in order. Default: all, rising.
        scaling_test : Any
            The blocks or items that all grades took.
        link : str | None
            How the method separate links the grades. One of stocking-lord, haebara, mean-mean, mean-sigma.
        medians : float | str | Iterable[float] | None
            The grades' medians, for hieronymus. Default: the grades.
        at : float | str | Iterable[float] | None
            Scores whose grade equivalents are wanted.
        subscale : str | None
            Only this subscale. Default: each in turn.
        where : Mapping[str, Any] | str | Iterable[str] | None
            Keep the students who meet a condition, such as 'ESCS < 0' or COL=V1,V2.

        Returns
        -------
        <grade>, <grade>_label, term, estimate
            Each grade's mean and sd; and against the grade before, its growth, effect_size and sd_ratio.
        se, df, ci_low, ci_high, link_error
            The error by the study's design; and for the method separate, that from the choice of the common items.
        n, flag
            The students, and why a number is missing.
        grade_equivalent, score
            With `show` equivalents.
        test, scale_score
            With `show` scores: each summed `score` of each grade's tests on the scale.
        item, model, a, b, c, d<k>, D, max_score
            With `show` items: the item table on the scale.
        subscale
            If there are several. Each gets its own scale, or with the method multidimensional, its own dimension.
        other
            With that method: the second subscale of a correlation.
        slope_<subscale>, intercept<k>
            With that method and `show` items: the terms of an item's logit.

        Examples
        --------
        >>> study.vertical("sex", subscale="number", where={"state": "Texas"})

        See Also
        --------
        docs/linking.md#grades-vertical
        """

    def map_standards(self, score: str, results: Any = None, *, percent: str | Iterable[str] = ['percent'],
        by: str | Iterable[str] | None = None, where: Mapping[str, Any] | str | Iterable[str] | None = None,
        variance: str = 'replicate', sheet: str | None = None, encoding: str | None = None) -> ResultFrame:
        """Map each state's standard onto the study's scale.

        In each jurisdiction, it is the score that as many students reach as meet the standard by the state's own test.

        Parameters
        ----------
        score : str
            A subscale, the composite or an entry of `scores`.
        results : Any
            Schools' results on the states' tests. Default: the study's variables.
        percent : str | Iterable[str]
            The percentage that meets a standard.
        by : str | Iterable[str] | None
            Further variables whose values have their own standards.
        where : Mapping[str, Any] | str | Iterable[str] | None
            Keep the students who meet a condition, such as 'ESCS < 0' or COL=V1,V2.
        variance : str
            replicate, as the design says, or taylor. Default: replicate.
        sheet : str | None
            The sheet of a workbook.
        encoding : str | None
            Of a text file, such as cp1252.

        Returns
        -------
        <by>, <by>_label, term
            The jurisdiction, any variables of `by`, and the standard.
        estimate, se, df, ci_low, ci_high, var_sampling, var_imputation
            The standard on the study's scale, with its error and the two parts of its variance.
        percent, relative_error
            The students who meet it, and the share of the variance between schools' results that the cut does not give.
        matched, n
            The percentage of the students who have a state result, and their number.
        flag
            Why a number is withheld, or needs care.

        Examples
        --------
        >>> import pandas as pd
        >>> results = pd.DataFrame({"state": ["Texas"], "percent": [62]})
        >>> study.map_standards("composite", results, by="state", where={"state": "Texas"})

        References
        ----------
        Braun and Qian's method.

        See Also
        --------
        docs/standards.md
        """

    def item_map(self, score: str | None = None, *, probability: float | str = 'naep') -> ResultFrame:
        """Place items on the scale, in the order of a bookmark panel's booklet.

        naep's probability is 0.65 for a constructed response, 0.74 for four options and 0.72 for five. A table of item
        parameters is mapped on theta.

        Parameters
        ----------
        score : str | None
            A subscale. Default: the composite.
        probability : float | str
            Of mastery: a number such as 0.67, or naep (0.65, and more where one can guess). Default: naep.

        Returns
        -------
        page, item, points, subscale
            Each score above 0 of each item, from the easiest.
        probability, location
            The score at which a student gets at least so many points with that probability.
        level
            The achievement level of the location, if the study has levels.
        description, label
            As the item table has them.
        flag
            Why an item has no location.

        Examples
        --------
        >>> study.item_map("number", probability=0.67)

        See Also
        --------
        docs/standards.md
        """

    def anchor(self, score: str, *, at: float | str | Iterable[float] | None = None, width: float | None = None,
        mastery: float | None = None, where: Mapping[str, Any] | str | Iterable[str] | None = None,
        pool: str | None = None) -> ResultFrame:
        """Find the items that students at each point of the scale can do, and those one point lower cannot.

        An item anchors where `mastery` percent first succeed, if under half did at the point below.

        Parameters
        ----------
        score : str
            A subscale, the composite or an entry of `scores`.
        at : float | str | Iterable[float] | None
            The anchor points. Default: the score's levels.
        width : float | None
            How near to a point a student must be.
        mastery : float | None
            The percentage that must succeed. Default: 65 for multiple choice, else 50.
        where : Mapping[str, Any] | str | Iterable[str] | None
            Keep the students who meet a condition, such as 'ESCS < 0' or COL=V1,V2.
        pool : str | None
            Across countries: total or senate.

        Returns
        -------
        item, points, term, at
            Each score above 0 of each item, at each anchor point.
        estimate, se, n
            The percentage who get at least so many points among the n students near the anchor point.
        anchors
            Whether the item anchors there.
        flag
            Why a number is withheld, or needs care.

        Examples
        --------
        >>> study.anchor("number", at=[200, 250, 300])

        References
        ----------
        Beaton and Allen's direct method.

        See Also
        --------
        docs/standards.md
        """

    def cuts(self, ratings: Any, method: str, *, round: int | str | None = None, unit: str | None = None,
        probability: float | str | None = None, average: str | None = None, bookmark: str | None = None,
        show: str = 'cuts', by: str | Iterable[str] | None = None,
        where: Mapping[str, Any] | str | Iterable[str] | None = None, pool: str | None = None, score: str | None = None,
        sheet: str | None = None, encoding: str | None = None) -> ResultFrame:
        """A panel's cuts with their errors, and with a study the percentage of students who reach them.

        The cuts are on the study's scale, on theta with `items`, and otherwise raw scores.

        Parameters
        ----------
        ratings : Any
            The panel's ratings or bookmarks.
        method : str
            How the panel worked. One of angoff, bookmark.
        round : int | str | None
            The round of ratings. Default: the last.
        unit : str | None
            Of Angoff ratings. One of points, proportion, percent.
        probability : float | str | None
            Of mastery: a number such as 0.67, or naep (0.65, and more where one can guess).
        average : str | None
            Of bookmarks: median (the default) or mean.
        bookmark : str | None
            last (page mastered; the default) or first (not mastered).
        show : str
            cuts, or panelists: each one's own cut. Default: cuts.
        by : str | Iterable[str] | None
            The variables or expressions to group by.
        where : Mapping[str, Any] | str | Iterable[str] | None
            Keep the students who meet a condition, such as 'ESCS < 0' or COL=V1,V2.
        pool : str | None
            How to pool independent samples, such as countries: total, average or senate.
        score : str | None
            A subscale. Default: the composite.
        sheet : str | None
            The sheet of a workbook.
        encoding : str | None
            Of a text file, such as cp1252.

        Returns
        -------
        term, estimate, se, df, ci_low, ci_high, panelists
            Each level's cut, with its error from the spread of so many panelists.
        raw, raw_se
            An Angoff cut as a total on the rated items.
        <by>, <by>_label, percent, percent_se, percent_low, percent_high
            With a study: each group's students at or above the cut, and at or above the two ends of its interval.
        panelist, difference
            With `show` panelists, where `estimate` is each one's own cut: its distance from the panel's.
        flag
            Why a number is withheld, or needs care.

        Examples
        --------
        >>> import pandas as pd
        >>> pages = pd.DataFrame({"panelist": ["Ann", "Bo", "Cy"], "page": [12, 15, 19]})
        >>> study.cuts(pages, "bookmark", probability=0.67, by="sex")

        See Also
        --------
        docs/standards.md#cuts-from-a-panel
        """

    def runs(self) -> ResultFrame:
        """List the runs, oldest first.

        Any reading command reads one of them with `--set run=ID`.

        Returns
        -------
        run, time
            The run's id, and when it ended.
        status
            current, published, withdrawn, refused or pruned.
        stage, students
            The last stage that it reached, and how many students it has.
        engine, package_version
            What made it.
        note
            The run that it restores, the gates that it failed, and whether an erasure came after it.

        Examples
        --------
        >>> study.runs()

        See Also
        --------
        docs/operations.md
        """

    def verify(self) -> ResultFrame:
        """Check that the lake is whole, and that the published run is up to date.

        It reads every file of the study's runs, and writes nothing. Any finding is a `GateError`, which lists them all.

        Returns
        -------
        run, stage, table, rows
            The tables of the published run, if all is well.

        Examples
        --------
        >>> study.verify()

        See Also
        --------
        docs/operations.md#recovery
        """

    def diff(self, before: str | int | None = None, after: str | int | None = None, *,
        show: str = 'estimates') -> ResultFrame:
        """Show how the estimates moved between two runs.

        Parameters
        ----------
        before : str | int | None
            The earlier run. Default: the one published before the later.
        after : str | int | None
            The later run. Default: the current one.
        show : str
            estimates, or inputs: the files and settings that differ. Default: estimates.

        Returns
        -------
        cycle, score, statistic, where, cell, term
            What is estimated. The largest move comes first.
        before, after, change
            The two estimates, or the hashes of an input, and the change.
        se, change_in_se
            The earlier standard error, and the change in units of it. The runs share students, so this is no test.
        input
            With `show="inputs"`: the file or setting that differs.

        Examples
        --------
        >>> groupscore.Study.load("demo/study.yaml", {"reporting.confidence": 0.9}).run()
        >>> study.diff(show="inputs")

        See Also
        --------
        docs/operations.md
        """

    def rollback(self, to: str | int | None = None) -> ResultFrame:
        """Publish an earlier run again.

        Parameters
        ----------
        to : str | int | None
            The run to publish. Default: the one before the current.

        Returns
        -------
        run, time, status, stage, students, engine, package_version, note
            The runs afterwards, as `runs` lists them.

        Examples
        --------
        >>> groupscore.Study.load("demo/study.yaml", {"reporting.confidence": 0.9}).run()
        >>> study.rollback()

        See Also
        --------
        docs/operations.md
        """

    def prune(self, keep: int, *, now: bool = False) -> ResultFrame:
        """Remove old runs, and what killed runs left behind.

        Parameters
        ----------
        keep : int
            How many published runs to keep.
        now : bool
            Delete the files at once, and not after the tables' retention of a week.

        Returns
        -------
        run, time, status, stage, students, engine, package_version, note
            The runs afterwards, as `runs` lists them.

        Examples
        --------
        >>> study.prune(keep=3)

        See Also
        --------
        docs/operations.md
        """

    def erase(self, ids: Any = None, *, ids_from: str | PathLike[str] | None = None,
        where: Mapping[Any, Any] | None = None, studies: str | Iterable[str] | None = None) -> ResultFrame:
        """Erase students from every run of the study for good, and keep them out of later ones.

        An id is found however a spreadsheet spelt it. Every cycle is searched.

        Parameters
        ----------
        ids : Any
            A student's id.
        ids_from : str | PathLike[str] | None
            A file with one id a line, which keeps ids out of job logs.
        where : Mapping[Any, Any] | None
            The jurisdiction or `cycle`, where several share ids.
        studies : str | Iterable[str] | None
            A study to erase from, where several in the lake hold an id.

        Returns
        -------
        students, deliveries
            How many students were erased, and how many deliveries held them.

        Examples
        --------
        >>> study.erase(study.export("students", columns="id").id[:2])

        See Also
        --------
        docs/operations.md
        """
