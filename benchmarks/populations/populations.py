"""The populations: who is in them, how able they are, and what is reported of them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

SCHOOL_SD = 0.35

Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class Grouping:
    """A variable of 0s and 1s. Its gap is group 1 less group 0, taken in each group of `within`."""

    variable: str
    within: tuple[str, ...] = ()


@dataclass(frozen=True)
class Population:
    # From each student's standard normal school effect to their variables and abilities.
    draw: Callable[[np.random.Generator, np.ndarray], Columns]
    # Under the default model and the normal one. They are set by what a replication costs.
    replications: tuple[int, int] = (128, 16)
    # How many replications are the jurisdictions of one study.
    together: int = 16
    groupings: tuple[Grouping, ...] = (Grouping("group"),)
    subscales: tuple[str, ...] = ("mathematics",)
    judged: tuple[str, ...] = ("mathematics",)
    one_subscale_each: bool = False
    questions: int = 0
    names_main: bool = True
    known_items: bool = True
    # The jurisdictions over which the large sample is spread.
    countries: int = 1

    @property
    def variables(self) -> list[str]:
        return [name for grouping in self.groupings for name in (*grouping.within, grouping.variable)]


def members(rng, school, share):
    return (rng.random(len(school)) < share).astype(int)


def about_zero(rng, school, sd=1.0):
    """Normal abilities with this SD in all, the school's effect included."""
    return SCHOOL_SD * school + np.sqrt(sd**2 - SCHOOL_SD**2) * rng.standard_normal(len(school))


def correlated_pair(rng, school, correlation):
    """Two standard normal abilities that share the school's effect."""
    shared = about_zero(rng, school, np.sqrt(correlation))
    return shared + np.sqrt(1 - correlation) * rng.standard_normal((2, len(school)))


def normal(rng, school):
    group = members(rng, school, 0.4)
    return {"group": group, "mathematics": 0.2 - 0.5 * group + about_zero(rng, school)}


def unequal_spreads(rng, school):
    group = members(rng, school, 0.5)
    return {"group": group, "mathematics": about_zero(rng, school, np.where(group, 1.3, 0.7))}


def close_spreads(rng, school):
    group = members(rng, school, 0.5)
    return {"group": group, "mathematics": 0.1 * group + about_zero(rng, school, np.where(group, 1.07, 0.92))}


def questionnaire(rng, school):
    disability, sex = members(rng, school, 0.12), members(rng, school, 0.5)
    ability = 0.31 * sex - 0.91 * disability + about_zero(rng, school, 0.95)
    return {"disability": disability, "sex": sex, "mathematics": ability}


def interaction(rng, school):
    """The gap is 0.8 in one region and nothing in the other."""
    region, group = members(rng, school, 0.4), members(rng, school, 0.5)
    ability = (0.8 * group - 0.5) * region + about_zero(rng, school, 0.95)
    return {"region": region, "group": group, "mathematics": ability}


def near_chance(rng, school):
    """Three quarters of a group of 20% can do little but guess. The other group's 10th percentile is -1.06."""
    group = members(rng, school, 0.2)
    guesses = group * members(rng, school, 0.75)
    ability = np.where(guesses, -2.7 + about_zero(rng, school, 0.6), 0.22 - 0.5 * group + about_zero(rng, school))
    return {"group": group, "mathematics": ability}


def skewed(rng, school):
    """A mirrored gamma residual gives the whole a mean of 0, an SD of 1 and a skewness of -0.5."""
    group = members(rng, school, 0.5)
    sd = np.sqrt(1 - SCHOOL_SD**2 - 0.25**2)
    shape = (2 * sd**3 / 0.5) ** 2
    residual = sd * (shape - rng.gamma(shape, size=len(school))) / np.sqrt(shape)
    return {"group": group, "mathematics": 0.25 - 0.5 * group + SCHOOL_SD * school + residual}


def never_both(rng, school):
    """The group takes 0.4 off both subjects, which then correlate 0.85 in the whole."""
    group = members(rng, school, 0.5)
    mathematics, science = correlated_pair(rng, school, 0.85 * 1.04 - 0.04) + 0.2 - 0.4 * group
    return {"group": group, "mathematics": mathematics, "science": science}


def selective_schools(rng, school):
    """The top 16% of schools admit by examination, which leaves a sharp lower edge. No variable says which schools."""
    selective = school > 1
    group = members(rng, school, np.where(selective, 0.1, 0.4))
    admitted = 0.7 + 0.7 * np.abs(rng.standard_normal(len(school)))
    ability = np.where(selective, admitted, -0.3 * group + about_zero(rng, school, 0.9))
    return {"group": group, "mathematics": ability}


def second_language(rng, school):
    """A third of the immigrants are new to the language: far behind in reading alone. No variable says which."""
    group = members(rng, school, np.where(school < -0.5, 0.4, 0.15))
    new = group * members(rng, school, 1 / 3)
    mathematics, reading = 0.9 * correlated_pair(rng, school, 0.8) + 0.15 - 0.2 * group
    return {"group": group, "mathematics": mathematics, "reading": reading - 1.6 * new}


def uneven_schools(rng, school):
    """Weak schools are more mixed, and have wider gaps. Within a school, ability has the heavy tails of Student's t."""
    group = members(rng, school, 0.35)
    within = np.sqrt(4 / 6) * rng.standard_t(6, len(school))
    gap = 0.5 - 0.2 * school
    return {"group": group, "mathematics": 0.2 + 0.45 * school - gap * group + 0.85 * np.exp(-0.15 * school) * within}


def coached(rng, school):
    """Students a little short of a pass mark of 0 are coached halfway to 0.3: most in the group, and few outside."""
    group = members(rng, school, 0.4)
    ability = 0.15 - 0.4 * group + about_zero(rng, school)
    chosen = (ability > -0.8) & (ability < 0) & (rng.random(len(school)) < np.where(group, 0.7, 0.2))
    return {"group": group, "mathematics": np.where(chosen, (ability + 0.3) / 2, ability)}


def private_schools(rng, school):
    """A fifth attend private schools, far ahead and with a tail below. The rest bunch low, with a long tail above."""
    effects, index = np.unique(school, return_inverse=True)
    group = (0.6 * effects + 0.8 * rng.standard_normal(len(effects)) > 0.84).astype(int)[index]
    noise = rng.standard_normal(len(school))
    public = -0.32 + 3.8 * np.expm1(0.2 * (0.5 * school + 0.87 * noise))
    private = 0.80 + 0.35 * school - 6 * np.expm1(-0.125 * noise)
    return {"group": group, "mathematics": np.where(group, private, public)}


def two_migrations(rng, school):
    """A group of 9% is mostly skilled migrants' children, well ahead, and partly refugees', behind in weak schools."""
    skilled = members(rng, school, 0.05 * np.exp(0.6 * school))
    refugee = (1 - skilled) * members(rng, school, 0.025 * np.exp(-0.7 * school))
    # A few of everyone else are years behind in their schooling.
    behind = members(rng, school, 0.06) * rng.exponential(0.7, len(school))
    ability = np.select(
        [skilled == 1, refugee == 1],
        [0.75 + about_zero(rng, school, 0.95), -0.65 + about_zero(rng, school, 0.85)],
        0.02 - behind + about_zero(rng, school, 0.92),
    )
    return {"group": skilled | refugee, "mathematics": ability}


def grade_repeaters(rng, school):
    """The group was held back a grade or two for marks that were low for their own school, and has been taught less."""
    earlier = about_zero(rng, school)
    # Teachers mark mostly against classmates, and partly on conduct. Some schools hold back far more than others.
    effects, index = np.unique(school, return_inverse=True)
    pass_mark = -0.8 + 0.35 * rng.standard_normal(len(effects))[index]
    marks = earlier - 0.2 * school + 0.5 * rng.standard_normal(len(school))
    grades_behind = (marks < pass_mark).astype(int) + (marks < pass_mark - 1)
    skipped = (marks > 1.7) * members(rng, school, 0.3)
    since = 0.1 * school + 0.4 * rng.standard_normal(len(school))
    ability = 0.13 + 0.68 * earlier + since + 0.42 * (skipped - grades_behind)
    return {"group": (grades_behind > 0).astype(int), "mathematics": ability}


def rural_schools(rng, school):
    """Rural schools lose their weakest to work, and most teach only the basics, which holds their ablest back."""
    effects, index = np.unique(school, return_inverse=True)
    group = (-0.5 * effects + 0.87 * rng.standard_normal(len(effects)) > 0.52).astype(int)[index]
    advanced_course = rng.random(len(effects))[index] < np.where(group, 0.25, 0.9)
    # Each place in the sample goes to the first of several young people who is still enrolled.
    cohort = np.array([0.04 - 0.3 * group + about_zero(rng, school) for _ in range(20)])
    leaving = np.where(group, 0.8, 0.15) / (1 + np.exp(2.5 * (cohort + 1.1)))
    first_enrolled = np.argmax(rng.random(cohort.shape) > leaving, axis=0)
    potential = cohort[first_enrolled, np.arange(len(school))]
    beyond_basics = np.logaddexp(0, 3 * (potential - 0.2)) / 3
    learned = potential + np.where(advanced_course, 0.1, -0.55) * beyond_basics
    return {"group": group, "mathematics": learned + 0.3 * rng.standard_normal(len(school))}


POPULATIONS = {
    "normal": Population(normal),
    "unequal-spreads": Population(unequal_spreads),
    "close-spreads": Population(close_spreads, replications=(384, 16)),
    "questionnaire": Population(
        questionnaire,
        replications=(192, 16),
        together=8,
        groupings=(Grouping("disability"), Grouping("sex")),
        questions=120,
        names_main=False,
        countries=8,
    ),
    "interaction": Population(
        interaction, replications=(384, 16), together=8, groupings=(Grouping("group", within=("region",)),)
    ),
    "near-chance": Population(near_chance, replications=(96, 16)),
    "skewed": Population(skewed, replications=(288, 32), together=8, known_items=False),
    "never-both": Population(
        never_both, replications=(64, 16), subscales=("mathematics", "science"), one_subscale_each=True
    ),
    "selective-schools": Population(selective_schools, replications=(96, 16)),
    "second-language": Population(
        second_language, replications=(64, 16), subscales=("mathematics", "reading"), judged=("reading",)
    ),
    "uneven-schools": Population(uneven_schools, replications=(96, 16)),
    "coached": Population(coached, replications=(96, 16)),
    "private-schools": Population(private_schools, replications=(96, 16)),
    "two-migrations": Population(two_migrations, replications=(96, 16)),
    "grade-repeaters": Population(grade_repeaters, replications=(384, 16)),
    "rural-schools": Population(rural_schools, replications=(384, 16)),
}
