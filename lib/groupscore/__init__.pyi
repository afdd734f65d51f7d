# Written by `make generate` from the commands' requests. Change those, not this.
# ruff: noqa
# fmt: off
from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any

from groupscore.api.frame import ResultFrame
from groupscore import spark as spark
from groupscore.api.opening import open as open
from groupscore.api.saving import save as save
from groupscore.api.saving import tabulate as tabulate
from groupscore.api.study import Study as Study
from groupscore.common.errors import ConvergenceError as ConvergenceError
from groupscore.common.errors import GateError as GateError
from groupscore.common.errors import GroupscoreError as GroupscoreError
from groupscore.common.errors import InputError as InputError
from groupscore.common.errors import LakeBusyError as LakeBusyError

__version__: str

def demo(folder: str | PathLike[str] = 'demo', *, seed: int = 1, engine: str | None = None,
    spark: Any = None) -> ResultFrame:
    """Simulate a study of six states, run it, show its results beside the truth, and write its report.

    Parameters
    ----------
    folder : str | PathLike[str]
        Where to put the study and its report. Default: demo.
    seed : int
        Fixes the simulated data. Default: 1.
    engine : str | None
        Where the work runs: local, or spark, which a session or a Spark DataFrame implies.
    spark : Any
        A Spark session.

    Returns
    -------
    group, group_label, term, estimate, se, df, ci_low, ci_high, n, weighted_n, flag
        The composite's mean in each group, as `Study.estimate` gives it.
    truth
        The mean of the sampled students' simulated abilities.

    Examples
    --------
    >>> groupscore.demo("demo")

    See Also
    --------
    docs/README.md
    """

def init(file: Any, out: str | PathLike[str] | None = None, *, preset: str | None = None, method: str | None = None,
    layout: Any = None, sheet: str | None = None, encoding: str | None = None) -> str:
    """Draft a study file from a data file.

    The draft marks what it had to assume. Where the file's labels score its items, their table is drafted beside
    `out`. A DataFrame's draft has no path, and is opened with `Study.load(out, students=frame)`.

    Parameters
    ----------
    file : Any
        A student or school file, or a glob in quotes.
    out : str | PathLike[str] | None
        Save the draft here. The file must be new.
    preset : str | None
        The programme, if the columns do not show it.
    method : str | None
        The variance method, as in design.method.
    layout : Any
        A fixed-width file's .fr2, or a SAS catalog.
    sheet : str | None
        The sheet of a workbook.
    encoding : str | None
        Of a text file, such as cp1252.

    Returns
    -------
    str
        The text of the study file.

    Examples
    --------
    >>> groupscore.save(study.export("students"), "students.csv")
    >>> print(groupscore.init("students.csv", method="jk2"))

    See Also
    --------
    docs/files.md#init
    """

def cache(*, clear: bool = False) -> ResultFrame:
    """List or clear the private copies of data files that were opened.

    Parameters
    ----------
    clear : bool
        Remove the copies, and list any that are being read and so remain.

    Returns
    -------
    data
        The file that was copied, or the first of several.
    megabytes, last_used, folder
        The copy's size, when it was last read, and where it is.

    Examples
    --------
    >>> groupscore.cache()

    See Also
    --------
    docs/open.md#the-copy
    """

def factors(data: Any, *, factors: Any = None, testlets: Any = None, bifactor: bool = False,
    dimensions: int | None = None, columns: str | Iterable[str] | None = None, model: str | None = None,
    where: Mapping[str, Any] | str | Iterable[str] | None = None, variance: str = 'replicate',
    cluster: str | None = None, items: Any = None, omitted: Any = None, weight: str | None = None,
    missing: Any = None, sheet: str | None = None, encoding: str | None = None, engine: str | None = None,
    spark: Any = None) -> ResultFrame:
    """Testlet, bifactor, confirmatory and exploratory models of item responses.

    By default there is a factor for each subscale, or one for a file. `factors` and `testlets` are sets of items, as in
    {"reading": "A*,B*"}, or a column of the item table. Guessing parameters are held at the run's.

    Parameters
    ----------
    data : Study, path or DataFrame
        A study, or a plain file.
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
    cluster : str | None
        A file's schools, for clustered errors. Not for a study.
    items : Any
        An item table, with keys, blocks, subscales or parameters. Not for a study.
    omitted : Any
        The codes that earn 0. Not for a study.
    weight : str | None
        The column of weights. Default: weight, if any. Not for a study.
    missing : Any
        The codes that stand for no response. Not for a study.
    sheet : str | None
        The sheet of a workbook. Not for a study.
    encoding : str | None
        Of a text file, such as cp1252. Not for a study.
    engine : str | None
        Where the work runs: local, or spark, which a session or a Spark DataFrame implies. Not for a study.
    spark : Any
        A Spark session. Not for a study.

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

def diagnose(data: Any, q_matrix: Any, *, model: str = 'gdina', show: str = 'mastery',
    by: str | Iterable[str] | None = None, where: Mapping[str, Any] | str | Iterable[str] | None = None,
    out: str | PathLike[str] | None = None, items: Any = None, columns: str | Iterable[str] | None = None,
    omitted: Any = None, weight: str | None = None, missing: Any = None, sheet: str | None = None,
    encoding: str | None = None, engine: str | None = None, spark: Any = None) -> ResultFrame:
    """Mastery of attributes, by DINA or G-DINA from a Q-matrix.

    The items are fitted to all the selected students. Each group's mastery is then fitted with the items held, and its
    error includes theirs.

    Parameters
    ----------
    data : Study, path or DataFrame
        A study, or a plain file.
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
    items : Any
        An item table, with keys, blocks, subscales or parameters. Not for a study.
    columns : str | Iterable[str] | None
        The items' columns. Not for a study.
    omitted : Any
        The codes that earn 0. Not for a study.
    weight : str | None
        The column of weights. Default: weight, if any. Not for a study.
    missing : Any
        The codes that stand for no response. Not for a study.
    sheet : str | None
        The sheet of a workbook. Not for a study.
    encoding : str | None
        Of a text file, such as cp1252. Not for a study.
    engine : str | None
        Where the work runs: local, or spark, which a session or a Spark DataFrame implies. Not for a study.
    spark : Any
        A Spark session. Not for a study.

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

def growth(data: Any, score: str, previous: str | Iterable[str] | None = None, method: str = 'percentile', *,
    show: str | None = None, by: str | Iterable[str] | None = None,
    where: Mapping[str, Any] | str | Iterable[str] | None = None, within: str | Iterable[str] | None = None,
    errors: str | Iterable[str] | None = None, reliability: float | str | Iterable[float] | None = None,
    covariates: str | Iterable[str] | None = None, cuts: float | str | Iterable[float] | None = None,
    previous_cuts: float | str | Iterable[float] | None = None, times: float | str | Iterable[float] | None = None,
    weight: str | None = None, missing: Any = None, sheet: str | None = None, encoding: str | None = None,
    engine: str | None = None, spark: Any = None) -> ResultFrame:
    """Growth percentiles, gains and value added, from the same students' scores over time.

    The data have a row for each student and a column for each wave. `previous` goes back in time: last year's score
    comes first. On a study the scores may be plausible values that were drawn together.

    Parameters
    ----------
    data : Study, path or DataFrame
        A study, or a plain file.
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
    weight : str | None
        The column of weights. Default: weight, if any. Not for a study.
    missing : Any
        The codes that stand for no response. Not for a study.
    sheet : str | None
        The sheet of a workbook. Not for a study.
    encoding : str | None
        Of a text file, such as cp1252. Not for a study.
    engine : str | None
        Where the work runs: local, or spark, which a session or a Spark DataFrame implies. Not for a study.
    spark : Any
        A Spark session. Not for a study.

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

def validity(data: Any, criterion: str, score: str, *, given: str | Iterable[str] | None = None,
    reliability: Mapping[Any, Any] | None = None, by: str | Iterable[str] | None = None,
    where: Mapping[str, Any] | str | Iterable[str] | None = None, weight: str | None = None, missing: Any = None,
    sheet: str | None = None, encoding: str | None = None, engine: str | None = None,
    spark: Any = None) -> ResultFrame:
    """What a test adds to the prediction of a criterion.

    Keep the applicants who were not selected in the data, with no criterion: their predictors give the correction for
    restriction of range.

    Parameters
    ----------
    data : Study, path or DataFrame
        A study, or a plain file.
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
    weight : str | None
        The column of weights. Default: weight, if any. Not for a study.
    missing : Any
        The codes that stand for no response. Not for a study.
    sheet : str | None
        The sheet of a workbook. Not for a study.
    encoding : str | None
        Of a text file, such as cp1252. Not for a study.
    engine : str | None
        Where the work runs: local, or spark, which a session or a Spark DataFrame implies. Not for a study.
    spark : Any
        A Spark session. Not for a study.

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

def reliability(data: Any, show: str = 'test', *, by: str | Iterable[str] | None = None, per: str | None = None,
    booklets: Any = None, where: Mapping[str, Any] | str | Iterable[str] | None = None, model: str | None = None,
    D: float | None = None, items: Any = None, columns: str | Iterable[str] | None = None, omitted: Any = None,
    weight: str | None = None, missing: Any = None, sheet: str | None = None, encoding: str | None = None,
    engine: str | None = None, spark: Any = None) -> ResultFrame:
    """Classical statistics of a test, its items and their options.

    Parameters
    ----------
    data : Study, path or DataFrame
        A study, or a plain file.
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
    model : str | None
        The IRT model to estimate. Default: 2PL. Not for a study.
    D : float | None
        The scaling constant of items that state none. Not for a study.
    items : Any
        An item table, with keys, blocks, subscales or parameters. Not for a study.
    columns : str | Iterable[str] | None
        The items' columns. Not for a study.
    omitted : Any
        The codes that earn 0. Not for a study.
    weight : str | None
        The column of weights. Default: weight, if any. Not for a study.
    missing : Any
        The codes that stand for no response. Not for a study.
    sheet : str | None
        The sheet of a workbook. Not for a study.
    encoding : str | None
        Of a text file, such as cp1252. Not for a study.
    engine : str | None
        Where the work runs: local, or spark, which a session or a Spark DataFrame implies. Not for a study.
    spark : Any
        A Spark session. Not for a study.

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

def fit(data: Any, show: str = 'items', *, by: str | Iterable[str] | None = None, per: str | None = None,
    replications: int | None = None, factors: int | None = None,
    where: Mapping[str, Any] | str | Iterable[str] | None = None, model: str | None = None, D: float | None = None,
    items: Any = None, columns: str | Iterable[str] | None = None, omitted: Any = None, weight: str | None = None,
    missing: Any = None, sheet: str | None = None, encoding: str | None = None, engine: str | None = None,
    spark: Any = None) -> ResultFrame:
    """Item fit, the Wright map, local dependence, dimensionality, and the fit of the whole model.

    Parameters
    ----------
    data : Study, path or DataFrame
        A study, or a plain file.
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
    model : str | None
        The IRT model to estimate. Default: 2PL. Not for a study.
    D : float | None
        The scaling constant of items that state none. Not for a study.
    items : Any
        An item table, with keys, blocks, subscales or parameters. Not for a study.
    columns : str | Iterable[str] | None
        The items' columns. Not for a study.
    omitted : Any
        The codes that earn 0. Not for a study.
    weight : str | None
        The column of weights. Default: weight, if any. Not for a study.
    missing : Any
        The codes that stand for no response. Not for a study.
    sheet : str | None
        The sheet of a workbook. Not for a study.
    encoding : str | None
        Of a text file, such as cp1252. Not for a study.
    engine : str | None
        Where the work runs: local, or spark, which a session or a Spark DataFrame implies. Not for a study.
    spark : Any
        A Spark session. Not for a study.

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

def dif(data: Any, by: str | Iterable[str] | None = None, method: str = 'mh', *, reference: Any = None,
    per: str | None = None, purify: bool = False, where: Mapping[str, Any] | str | Iterable[str] | None = None,
    model: str | None = None, D: float | None = None, items: Any = None, columns: str | Iterable[str] | None = None,
    omitted: Any = None, weight: str | None = None, missing: Any = None, sheet: str | None = None,
    encoding: str | None = None, engine: str | None = None, spark: Any = None) -> ResultFrame:
    """Differential item functioning: each group against a reference group.

    Parameters
    ----------
    data : Study, path or DataFrame
        A study, or a plain file.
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
    model : str | None
        The IRT model to estimate. Default: 2PL. Not for a study.
    D : float | None
        The scaling constant of items that state none. Not for a study.
    items : Any
        An item table, with keys, blocks, subscales or parameters. Not for a study.
    columns : str | Iterable[str] | None
        The items' columns. Not for a study.
    omitted : Any
        The codes that earn 0. Not for a study.
    weight : str | None
        The column of weights. Default: weight, if any. Not for a study.
    missing : Any
        The codes that stand for no response. Not for a study.
    sheet : str | None
        The sheet of a workbook. Not for a study.
    encoding : str | None
        Of a text file, such as cp1252. Not for a study.
    engine : str | None
        Where the work runs: local, or spark, which a session or a Spark DataFrame implies. Not for a study.
    spark : Any
        A Spark session. Not for a study.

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

def score(data: Any, method: str | None = None, *, person_fit: bool = False,
    prior: float | str | Iterable[float] | None = None, scale: float | str | Iterable[float] | None = None,
    students: Any = None, out: str | PathLike[str] | None = None,
    where: Mapping[str, Any] | str | Iterable[str] | None = None, model: str | None = None, D: float | None = None,
    items: Any = None, columns: str | Iterable[str] | None = None, omitted: Any = None, weight: str | None = None,
    missing: Any = None, sheet: str | None = None, encoding: str | None = None, engine: str | None = None,
    spark: Any = None, lowest: float | None = None, highest: float | None = None, rounding: float | None = None,
    levels: float | str | Iterable[float] | Mapping[str, float] | None = None) -> ResultFrame:
    """A score for each student. Group results need plausible values instead.

    Parameters
    ----------
    data : Study, path or DataFrame
        A study, or a plain file.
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
    model : str | None
        The IRT model to estimate. Default: 2PL. Not for a study.
    D : float | None
        The scaling constant of items that state none. Not for a study.
    items : Any
        An item table, with keys, blocks, subscales or parameters. Not for a study.
    columns : str | Iterable[str] | None
        The items' columns. Not for a study.
    omitted : Any
        The codes that earn 0. Not for a study.
    weight : str | None
        The column of weights. Default: weight, if any. Not for a study.
    missing : Any
        The codes that stand for no response. Not for a study.
    sheet : str | None
        The sheet of a workbook. Not for a study.
    encoding : str | None
        Of a text file, such as cp1252. Not for a study.
    engine : str | None
        Where the work runs: local, or spark, which a session or a Spark DataFrame implies. Not for a study.
    spark : Any
        A Spark session. Not for a study.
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

def information(items: Any, show: str = 'test', *, method: str | None = None,
    at: float | str | Iterable[float] | None = None, per: str | None = None,
    prior: float | str | Iterable[float] | None = None, scale: float | str | Iterable[float] | None = None,
    D: float | None = None, lowest: float | None = None, highest: float | None = None,
    rounding: float | None = None,
    levels: float | str | Iterable[float] | Mapping[str, float] | None = None) -> ResultFrame:
    """Test response and information functions, conditional errors, and raw-to-scale tables.

    Parameters
    ----------
    items : Study, path or DataFrame
        A study, or a table of item parameters.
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
    scale : float | str | Iterable[float] | None
        From theta to the reporting scale. Not for a study.
    D : float | None
        The scaling constant of items that state none. Not for a study.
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

def gstudy(data: Any, design: str, *, score: str | Iterable[str] | None = None, object: str | None = None,
    fixed: str | Iterable[str] | None = None, multivariate: str | None = None, method: str = 'auto',
    by: str | Iterable[str] | None = None, where: Mapping[str, Any] | str | Iterable[str] | None = None,
    weight: str | None = None, missing: Any = None, sheet: str | None = None, encoding: str | None = None,
    engine: str | None = None, spark: Any = None) -> ResultFrame:
    """Variance components of a generalizability study.

    A file has a row for each `score` and a column for each facet. In a study the facets are student, school, any
    variable and any column of the item table, and the scores are the items' unless `score` names others. Several
    scores, or the levels of the facet `multivariate`, are variables with covariances.

    Parameters
    ----------
    data : Study, path or DataFrame
        A study, or a plain file.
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
    weight : str | None
        The column of weights. Default: weight, if any. Not for a study.
    missing : Any
        The codes that stand for no response. Not for a study.
    sheet : str | None
        The sheet of a workbook. Not for a study.
    encoding : str | None
        Of a text file, such as cp1252. Not for a study.
    engine : str | None
        Where the work runs: local, or spark, which a session or a Spark DataFrame implies. Not for a study.
    spark : Any
        A Spark session. Not for a study.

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

def dstudy(data: Any, design: str, *, sizes: Mapping[Any, Any] | None = None, target: float | None = None,
    coefficient: str = 'generalizability', costs: Mapping[Any, Any] | None = None, d_design: str | None = None,
    weights: float | str | Iterable[float] | None = None, score: str | Iterable[str] | None = None,
    object: str | None = None, fixed: str | Iterable[str] | None = None, multivariate: str | None = None,
    method: str = 'auto', by: str | Iterable[str] | None = None,
    where: Mapping[str, Any] | str | Iterable[str] | None = None, weight: str | None = None, missing: Any = None,
    sheet: str | None = None, encoding: str | None = None, engine: str | None = None,
    spark: Any = None) -> ResultFrame:
    """The reliability of a mean score, as observed or under other designs; also of school means and of growth.

    The scores and facets are as in `gstudy`. "(student:school) x item" with object="school" judges school means.

    Parameters
    ----------
    data : Study, path or DataFrame
        A study, or a plain file.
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
    weight : str | None
        The column of weights. Default: weight, if any. Not for a study.
    missing : Any
        The codes that stand for no response. Not for a study.
    sheet : str | None
        The sheet of a workbook. Not for a study.
    encoding : str | None
        Of a text file, such as cp1252. Not for a study.
    engine : str | None
        Where the work runs: local, or spark, which a session or a Spark DataFrame implies. Not for a study.
    spark : Any
        A Spark session. Not for a study.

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

def composite(data: Any, *, score: str | Iterable[str] | None = None,
    reliability: float | str | Iterable[float] | None = None, parts: Mapping[Any, Any] | None = None,
    items: Any = None, weights: float | str | Iterable[float] | None = None, standardise: bool = False,
    by: str | Iterable[str] | None = None, where: Mapping[str, Any] | str | Iterable[str] | None = None,
    weight: str | None = None, missing: Any = None, sheet: str | None = None, encoding: str | None = None,
    engine: str | None = None, spark: Any = None) -> ResultFrame:
    """The reliability of a composite or a difference, its parts' weights, and whether subscores add value.

    The parts are `score` columns, each with its `reliability`; or sets of items, by name or glob in `parts`, or by
    the subscales of the table `items` or of the study.

    Parameters
    ----------
    data : Study, path or DataFrame
        A study, or a plain file.
    score : str | Iterable[str] | None
        The scores' columns, or a study's scores or variables.
    reliability : float | str | Iterable[float] | None
        Of each score.
    parts : Mapping[Any, Any] | None
        A part's items.
    items : Any
        A table of each item's subscale. Not for a study.
    weights : float | str | Iterable[float] | None
        Of the parts, in order; -1,1 gives growth.
    standardise : bool
        Weight the parts' z-scores.
    by : str | Iterable[str] | None
        The variables or expressions to group by.
    where : Mapping[str, Any] | str | Iterable[str] | None
        Keep the students who meet a condition, such as 'ESCS < 0' or COL=V1,V2.
    weight : str | None
        The column of weights. Default: weight, if any. Not for a study.
    missing : Any
        The codes that stand for no response. Not for a study.
    sheet : str | None
        The sheet of a workbook. Not for a study.
    encoding : str | None
        Of a text file, such as cp1252. Not for a study.
    engine : str | None
        Where the work runs: local, or spark, which a session or a Spark DataFrame implies. Not for a study.
    spark : Any
        A Spark session. Not for a study.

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

def decisions(data: Any = None, cuts: float | str | Iterable[float] | Mapping[str, float] | None = None,
    method: str | None = None, *, score: str | None = None, reliability: float | None = None,
    min_score: float = 0.0, max_score: float | None = None, columns: str | Iterable[str] | None = None,
    count: str | None = None, items: Any = None, form: int | float | str | None = None, D: float | None = None,
    prior: float | str | Iterable[float] | None = None, by: str | Iterable[str] | None = None,
    where: Mapping[str, Any] | str | Iterable[str] | None = None, weight: str | None = None, missing: Any = None,
    sheet: str | None = None, encoding: str | None = None, engine: str | None = None,
    spark: Any = None) -> ResultFrame:
    """The accuracy and consistency of classifications.

    livingston-lewis takes a `score` column with its `reliability` and range, or item `columns`. lee (cuts on the
    summed score) and rudner (cuts on theta) take the parameters in `items`, and either a `score` column of thetas or
    a normal `prior`. In a study the cuts of both are on the reporting scale, and default to the score's `levels`.

    Parameters
    ----------
    data : Study, path or DataFrame
        A study, or a plain file.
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
    count : str | None
        How many examinees had each score. Not for a study.
    items : Any
        Item parameters, for lee and rudner. Not for a study.
    form : int | float | str | None
        Which form of the items. Not for a study.
    D : float | None
        The scaling constant of items that state none. Not for a study.
    prior : float | str | Iterable[float] | None
        The mean and SD of the population on theta. Not for a study.
    by : str | Iterable[str] | None
        The variables or expressions to group by.
    where : Mapping[str, Any] | str | Iterable[str] | None
        Keep the students who meet a condition, such as 'ESCS < 0' or COL=V1,V2.
    weight : str | None
        The column of weights. Default: weight, if any. Not for a study.
    missing : Any
        The codes that stand for no response. Not for a study.
    sheet : str | None
        The sheet of a workbook. Not for a study.
    encoding : str | None
        Of a text file, such as cp1252. Not for a study.
    engine : str | None
        Where the work runs: local, or spark, which a session or a Spark DataFrame implies. Not for a study.
    spark : Any
        A Spark session. Not for a study.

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

def raters(data: Any, *, score: str | Iterable[str] | None = None, person: str | None = None, rater: str = 'rater',
    task: str | Iterable[str] | None = None, cycle: str | None = None, machine: int | float | str | None = None,
    method: str = 'agreement', steps: str | None = None, show: str | None = None,
    by: str | Iterable[str] | None = None, where: Mapping[str, Any] | str | Iterable[str] | None = None,
    weight: str | None = None, missing: Any = None, sheet: str | None = None, encoding: str | None = None,
    engine: str | None = None, spark: Any = None) -> ResultFrame:
    """Raters' agreement, severity and drift, many-facet and hierarchical rater models, and a machine's scores.

    There is a `score` column, or a study's variable, for each rater. Or a file has a row for each rating, where
    `person` and any `task` columns name the response.

    Parameters
    ----------
    data : Study, path or DataFrame
        A study, or a plain file.
    score : str | Iterable[str] | None
        The scores' columns, or a study's scores or variables.
    person : str | None
        Who was rated. Default: person, student or id. Not for a study.
    rater : str
        Who rated. Default: rater. Not for a study.
    task : str | Iterable[str] | None
        What tells a person's responses apart. Not for a study.
    cycle : str | None
        When the rating was given, which adds drift. Not for a study.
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
    weight : str | None
        The column of weights. Default: weight, if any. Not for a study.
    missing : Any
        The codes that stand for no response. Not for a study.
    sheet : str | None
        The sheet of a workbook. Not for a study.
    encoding : str | None
        Of a text file, such as cp1252. Not for a study.
    engine : str | None
        Where the work runs: local, or spark, which a session or a Spark DataFrame implies. Not for a study.
    spark : Any
        A Spark session. Not for a study.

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

def similarity(data: Any, method: str = 'omega', *, within: str | Iterable[str] | None = None,
    site: str | None = None, fdr: float = 0.01, show: str = 'pairs', pair: Any = None,
    where: Mapping[str, Any] | str | Iterable[str] | None = None, columns: str | Iterable[str] | None = None,
    key: Any = None, id: str | None = None, form: str | None = None, weight: str = 'none', missing: Any = None,
    sheet: str | None = None, encoding: str | None = None, engine: str | None = None,
    spark: Any = None) -> ResultFrame:
    """Examinees whose answers are too alike. A flag is a reason to look, not proof.

    A file has a row for each examinee and the option chosen on each item. A study gives its response codes, with
    schools as sites. For a file, all methods but omega and gbt need the `key`.

    Parameters
    ----------
    data : Study, path or DataFrame
        A study, or a plain file.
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
    key : Any
        The right answers: text, a list, or a table with item and key. Not for a study.
    id : str | None
        The examinee. Not for a study.
    form : str | None
        The form taken. Not for a study.
    weight : str
        A column of weights. It is then no item, and plays no other part. Default: none. Not for a study.
    missing : Any
        The codes that stand for no response. Not for a study.
    sheet : str | None
        The sheet of a workbook. Not for a study.
    encoding : str | None
        Of a text file, such as cp1252. Not for a study.
    engine : str | None
        Where the work runs: local, or spark, which a session or a Spark DataFrame implies. Not for a study.
    spark : Any
        A Spark session. Not for a study.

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

def link(items: Any, common: Any = None, *, source: int | float | str | None = None, target: int | float | str,
    method: str = 'stocking-lord', show: str = 'constants', D: float | None = None, without: Any = None,
    points: int = 161, reach: float = 4.0, normal: bool = False, symmetric: bool = False,
    constants: float | str | Iterable[float] | None = None, synthetic_weight: float = 0.5) -> ResultFrame:
    """Bring forms to one IRT scale through their common items, and equate their scores.

    Theta on `target` = A x theta on `source` + B, through a chain of forms if need be. Each subscale is linked apart.

    Parameters
    ----------
    items : Any
        Item parameters by form, or a glob of a file for each form.
    common : Any
        Pairs of common items. Default: those of one name.
    source : int | float | str | None
        The form that is moved. Default: every other.
    target : int | float | str
        The form whose scale is kept.
    method : str
        How the constants are fitted. One of stocking-lord, haebara, mean-mean, mean-sigma. Default: stocking-
        lord.
    show : str
        The table. One of constants, steps, anchors, items, true-score, observed-score. Default: constants.
    D : float | None
        The scaling constant of items that state none.
    without : Any
        Common items to leave out of the link.
    points : int
        Of the grid on which curves are compared. Default: 161.
    reach : float
        The grid runs from minus this theta to plus it. Default: 4.0.
    normal : bool
        Weight the grid by the normal density.
    symmetric : bool
        Compare the curves on both scales.
    constants : float | str | Iterable[float] | None
        Apply these instead of fitting a link.
    synthetic_weight : float
        The source's share of the population in observed-score equating. Default: 0.5.

    Returns
    -------
    from, to, A, B, A_se, B_se, AB_cov, df
        With `show` constants or steps: the forms, and the constants with their jackknife over the common items.
    common_items, through, flag
        The items of the narrowest link, the forms on the way, and why a link is doubtful.
    item_from, item_to, b_from, b_to, b_difference, a_ratio, A_without, B_without
        With `show` anchors: each common item after the link, and the constants without it.
    form, item, model, a, b, c, d<k>, D, max_score, b_link_error
        With `show` items: the item table on the target's scale.
    score, equated, se, theta, share_from
        With `show` true-score or observed-score: each summed score, and its theta or its share of the population.
    subscale
        If there are several.

    Examples
    --------
    >>> import pandas as pd
    >>> old = pd.DataFrame({"form": "old", "item": list("uvwxy"), "model": "2PL", "a": 1, "b": [-2, -1, 0, 1, 2]})
    >>> new = old.assign(form="new", b=[-2.4, -1.6, -0.5, 0.6, 1.4])
    >>> groupscore.link([old, new], source="new", target="old", D=1.7)

    See Also
    --------
    docs/linking.md
    """

def equate(data: Any, source: str | int, target: str | int, method: str, *, design: str | None = None,
    synthetic_weight: float | None = None, smooth: int | str | Iterable[float] | None = None,
    bandwidth: float | None = None, chance: float | None = None, external_anchor: bool = False,
    source_range: str | Iterable[float] | None = None, target_range: str | Iterable[float] | None = None,
    anchor_range: str | Iterable[float] | None = None, form: str | None = None, score: str | None = None,
    anchor: str | None = None, cluster: str | None = None, by: str | None = None, scale: Any = None,
    round_to: float | None = None, limits: str | Iterable[float] | None = None, show: str = 'conversion',
    weight: str | None = None, missing: Any = None, sheet: str | None = None, encoding: str | None = None,
    engine: str | None = None, spark: Any = None) -> ResultFrame:
    """Convert one form's scores to another's scale, with standard errors.

    `data` has the columns form, total and perhaps anchor; or score, and count_<form> for each form; or a column for
    each form, if everyone took both. A range is (lowest, highest) or (lowest, highest, step).

    Parameters
    ----------
    data : Any
        Examinees' scores, or the count of each score.
    source : str | int
        The form whose scores are converted.
    target : str | int
        The form whose scale is kept.
    method : str
        mean, linear, equipercentile, kernel or circle-arc. With an anchor: tucker, tucker-mean, levine, levine-
        mean, levine-true, nominal-weights, frequency-estimation, kernel, circle-arc, or chained- with mean,
        linear, equipercentile or kernel.
    design : str | None
        single-group, equivalent-groups or anchor. Default: by the file's columns.
    synthetic_weight : float | None
        The source group's share of the synthetic population. Default: its share of the sample.
    smooth : int | str | Iterable[float] | None
        Log-linear presmoothing: a degree, aic, bic or none.
    bandwidth : float | None
        Of the kernel, in score steps. Default: fitted.
    chance : float | None
        The share of the range at which a circle-arc starts.
    external_anchor : bool
        The anchor's items are not in the total.
    source_range : str | Iterable[float] | None
        The source form's possible scores.
    target_range : str | Iterable[float] | None
        The target form's possible scores.
    anchor_range : str | Iterable[float] | None
        The anchor's possible scores.
    form : str | None
        The form taken. Default: form.
    score : str | None
        The total. Default: total or score.
    anchor : str | None
        The anchor's score. Default: anchor.
    cluster : str | None
        The sampled unit, such as the school.
    by : str | None
        Compare these subgroups' conversions with the whole group's.
    scale : Any
        A table of the target form's score and scale.
    round_to : float | None
        Add a reported score, in these steps.
    limits : str | Iterable[float] | None
        Of the reported score.
    show : str
        conversion, concordance, parameters or distributions. Default: conversion.
    weight : str | None
        The column of weights. Default: weight, if any.
    missing : Any
        The codes that stand for no response.
    sheet : str | None
        The sheet of a workbook.
    encoding : str | None
        Of a text file, such as cp1252.
    engine : str | None
        Where the work runs: local, or spark, which a session or a Spark DataFrame implies.
    spark : Any
        A Spark session.

    Returns
    -------
    score, equated, se
        Each score of the source form, its equivalent on the target form, and the standard error.
    scale, scale_se
        With `scale`: the same as a scale score.
    reported
        With `round_to` or `limits`: the rounded score.
    <by>, <by>_label, difference, difference_se, rmsd
        With `by`: the subgroup, its conversion less the whole group's, and the root mean square difference.
    flag
        Where few examinees lie, or why a subgroup has no estimate.
    score_low, score_high
        With show="concordance": the scores that get each `reported` score.
    term, estimate
        With show="parameters": the slope, intercept and the like.
    form, test, observed, fitted
        With show="distributions": the counts of each score, and the smoothed ones.

    Examples
    --------
    >>> import pandas as pd
    >>> counts = pd.DataFrame({"score": range(5), "count_X": [9, 25, 40, 20, 6], "count_Y": [4, 16, 35, 30, 15]})
    >>> groupscore.equate(counts, "X", "Y", "equipercentile")

    References
    ----------
    Kolen and Brennan's methods, with errors by the delta method. Dorans and Holland's summaries of invariance.

    See Also
    --------
    docs/equating.md
    """

def item_map(items: Any, score: str | None = None, *, probability: float | str = 'naep',
    D: float | None = None) -> ResultFrame:
    """Place items on the scale, in the order of a bookmark panel's booklet.

    naep's probability is 0.65 for a constructed response, 0.74 for four options and 0.72 for five. A table of item
    parameters is mapped on theta.

    Parameters
    ----------
    items : Study, path or DataFrame
        A study, or a table of item parameters.
    score : str | None
        A subscale. Default: the composite.
    probability : float | str
        Of mastery: a number such as 0.67, or naep (0.65, and more where one can guess). Default: naep.
    D : float | None
        The scaling constant of items that state none. Not for a study.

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

def cuts(ratings: Any, method: str, *, items: Any = None, round: int | str | None = None, unit: str | None = None,
    probability: float | str | None = None, average: str | None = None, bookmark: str | None = None,
    show: str = 'cuts', by: str | Iterable[str] | None = None,
    where: Mapping[str, Any] | str | Iterable[str] | None = None, pool: str | None = None, score: str | None = None,
    D: float | None = None, sheet: str | None = None, encoding: str | None = None) -> ResultFrame:
    """A panel's cuts with their errors, and with a study the percentage of students who reach them.

    The cuts are on the study's scale, on theta with `items`, and otherwise raw scores.

    Parameters
    ----------
    ratings : Any
        The panel's ratings or bookmarks.
    method : str
        How the panel worked. One of angoff, bookmark.
    items : Any
        Item parameters, in place of a study. Not for a study.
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
    D : float | None
        The scaling constant of items that state none. Not for a study.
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

def booklets(blocks: int | Iterable[str], per_booklet: int, count: int | None = None, *, method: str = 'balanced',
    show: str = 'booklets') -> ResultFrame:
    """Put blocks of items into booklets, balanced in their pairs and positions.

    Every block is in each position equally often, or as nearly as can be.

    Parameters
    ----------
    blocks : int | Iterable[str]
        How many, or their names.
    per_booklet : int
        The blocks in a booklet.
    count : int | None
        How many booklets. Default: the fewest found.
    method : str
        balanced: all pairs meet equally often; partial needs fewer booklets. Default: balanced.
    show : str
        The table. One of booklets, balance. Default: booklets.

    Returns
    -------
    booklet, position<k>
        The block in each position of each booklet.
    term, min, max
        With `show` balance: the least and the most that a block, a pair or a position occurs.

    Examples
    --------
    >>> groupscore.booklets(7, 3)

    See Also
    --------
    docs/planning.md#booklets
    """

def sample(frame: Any, schools: int, students: int = 25, *, seed: int, id: str | None = None,
    size: str | None = None, booklets: int | None = None, show: str = 'schools',
    strata: str | Iterable[str] | None = None, sort: str | Iterable[str] | None = None, area: str | None = None,
    areas: int | None = None, oversample: Mapping[Any, Any] | None = None, sheet: str | None = None,
    encoding: str | None = None) -> ResultFrame:
    """Select schools by size, and students in them, with weights and variance strata.

    The sample is stratified and systematic, with probability proportional to size.

    Parameters
    ----------
    frame : Any
        A table with a row for each school.
    schools : int
        How many to select.
    students : int
        How many to select in each school. Default: 25.
    seed : int
        Fixes the draw. Choose it before you see any sample.
    id : str | None
        The school's id. Default: school or id.
    size : str | None
        The measure of size. Default: size or enrolment.
    booklets : int | None
        Spiral this many through the students.
    show : str
        The table. One of schools, students. Default: schools.
    strata : str | Iterable[str] | None
        The columns of the explicit strata.
    sort : str | Iterable[str] | None
        The columns that give the order within a stratum.
    area : str | None
        Areas, to select before schools.
    areas : int | None
        How many areas to select.
    oversample : Mapping[Any, Any] | None
        For each COL=VALUE, a factor that favours those schools.
    sheet : str | None
        The sheet of a workbook.
    encoding : str | None
        Of a text file, such as cp1252.

    Returns
    -------
    <column>
        The frame's own columns.
    school_probability, variance_stratum, variance_unit
        The school's chance, and its place in a jackknife.
    school_weight, certainty, students_to_sample
        With `show` schools.
    line, student_probability, weight, booklet
        With `show` students: the line to take from the school's list, its chance there, its weight and its booklet.

    Examples
    --------
    >>> groupscore.sample("conf/planning/frame.csv", 12, seed=7, strata="region")

    See Also
    --------
    docs/planning.md#samples
    """

def sample_size(design: str | PathLike[str] | Mapping[str, Any] | None = None,
    overrides: Mapping[Any, Any] | None = None, *, se: float | None = None,
    students: float | str | Iterable[float] | None = None, length: float | str | Iterable[float] | None = None,
    where: Mapping[str, Any] | str | Iterable[str] | None = None,
    costs: float | str | Iterable[float] | None = None) -> ResultFrame:
    """How many schools, students and items a standard error takes.

    Parameters
    ----------
    design : str | PathLike[str] | Mapping[str, Any] | None
        A design file, or its keys. Every key has a default.
    overrides : Mapping[Any, Any] | None
        Dotted keys of the file, with the values to use in place of its own.
    se : float | None
        Of the mean, on the reporting scale. Without it, the design's own.
    students : float | str | Iterable[float] | None
        Numbers of students to try in a school.
    length : float | str | Iterable[float] | None
        Lengths of the test to try.
    where : Mapping[str, Any] | str | Iterable[str] | None
        The group whose mean it is, by the frame's columns or `minority`.
    costs : float | str | Iterable[float] | None
        Of a school, a student and an item taken.

    Returns
    -------
    schools, students, items
        The fewest schools that reach `se`, for each number of students in a school and each length of the test.
    n, reliability
        The students expected to be assessed, and the test's reliability.
    se, var_schools, var_students, var_measurement
        The standard error of the mean, and the parts of its variance.
    cost
        With `costs`.
    flag
        Marks a row that cannot reach `se`.

    Examples
    --------
    >>> groupscore.sample_size("conf/planning/national.yaml", se=2, students=[10, 25])

    See Also
    --------
    docs/planning.md#how-many-schools-students-and-items
    """

def assemble(bank: Any, length: int, forms: int = 1, *, D: float | None = None, show: str = 'items',
    blueprint: Any = None, target: Mapping[Any, Any] | None = None, method: str | None = None,
    tolerance: float = 0.05, common: int = 0, enemies: str | None = None, sets: str | None = None) -> ResultFrame:
    """Assemble parallel forms from an item bank, to a blueprint and a target information curve.

    Parameters
    ----------
    bank : Any
        A table of items with their parameters.
    length : int
        The items in a form.
    forms : int
        How many parallel forms. Default: 1.
    D : float | None
        The scaling constant of items that state none.
    show : str
        The table. One of items, information. Default: items.
    blueprint : Any
        A table or a list of rules, with column, value, min and max.
    target : Mapping[Any, Any] | None
        The information wanted at each theta.
    method : str | None
        minimax matches the target; maximin raises its shape.
    tolerance : float
        The share by which a form may miss the target. Default: 0.05.
    common : int
        The items that all forms share, as an anchor. Default: 0.
    enemies : str | None
        Items that share a value never meet.
    sets : str | None
        Items that share a value stay together.

    Returns
    -------
    form, <column>
        The bank's own rows for each form. If the bank has a `form`, the first column is assembled_form.
    theta, target, information, se
        With `show` information: each form's at each point.

    Examples
    --------
    >>> groupscore.assemble("conf/naep-primer/items.csv", 10, show="information")

    See Also
    --------
    docs/planning.md#forms
    """

def rehearse(design: str | PathLike[str] | Mapping[str, Any], folder: str | PathLike[str],
    overrides: Mapping[Any, Any] | None = None, *, show: str = 'summary') -> ResultFrame:
    """Field a design on simulated students, and write their responses as a study to run.

    Parameters
    ----------
    design : str | PathLike[str] | Mapping[str, Any]
        A design file, or its keys: the sample, the test and the population.
    folder : str | PathLike[str]
        Where to write the study.
    overrides : Mapping[Any, Any] | None
        Dotted keys of the file, with the values to use in place of its own.
    show : str
        The table. One of summary, items, students, progress. Default: summary.

    Returns
    -------
    occasion, term, estimate
        With `show` summary: counts, the population's true mean and SD, and how well the test measures.
    item, n, exposure
        With `show` items: the students who were given each item, and their share.
    student, items, truth, se
        With `show` students: each one's length of test and true score, beside Warm's `estimate` with its error.
    p
        With `show` progress, where truth and estimate are gains: tests for gaining less than the usual growth.

    Examples
    --------
    >>> groupscore.rehearse({"frame": {"schools": 200}, "sample": {"schools": 20}}, "rehearsal")

    See Also
    --------
    docs/planning.md#adaptive-multistage-and-repeated-tests
    """

def simulate(plan: str | PathLike[str] | Mapping[str, Any], overrides: Mapping[Any, Any] | None = None, *,
    show: str | None = None, chart: str | PathLike[str] | None = None, engine: str | None = None,
    spark: Any = None) -> ResultFrame:
    """Run a simulation study, or resume it: bias, standard error, RMSE and coverage.

    Replications that the plan's lake already has are not run again.

    Parameters
    ----------
    plan : str | PathLike[str] | Mapping[str, Any]
        A plan file, or its keys: the experiment and its conditions.
    overrides : Mapping[Any, Any] | None
        Dotted keys of the file, with the values to use in place of its own.
    show : str | None
        cells, pooled (by statistic) or replications. Default: by the plan.
    chart : str | PathLike[str] | None
        Also draw the results here, as .html, .svg, .png or .pdf.
    engine : str | None
        Where the work runs: local, or spark, which a session or a Spark DataFrame implies.
    spark : Any
        A Spark session.

    Returns
    -------
    condition, <key>, method, statistic, cell
        What a row is about, with each key of `vary`. With `show` pooled, `cells` counts the cells that it joins.
    <figure>, <figure>_mc
        Bias, RMSE, coverage and the rest, each with its Monte Carlo error.
    replications, failed
        The fits that gave an estimate, and those that did not.
    replication, truth, estimate, se, ci_low, ci_high, failure
        With `show` replications.

    Examples
    --------
    >>> plan = {"experiment": "vertical-scale", "replications": 2, "settings": {"students": 200, "model": "2PL"}}
    >>> groupscore.simulate(plan, {"settings.means": [0, 0.5]})

    See Also
    --------
    docs/simulation.md
    """
