"""Which tables of results a report has. They are made together, so that none gives away what another withholds."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

from groupscore.common.errors import InputError
from groupscore.common.names import folded
from groupscore.lake.variables import Variable
from groupscore.report.parts import MOST_ROWS
from groupscore.report.subject import Subject
from groupscore.report.withholding import Shown, shown_tables
from groupscore.study.sections.results import Table
from groupscore.tabulation.tabulation import Tabulation

MOST_TABLES, _SCORES_OF_EACH_SAMPLE, _USUAL_GROUPINGS, _GAPS_IN_EACH_PLACE = 40, 3, 3, 3
_MOST_TABULATED_LEVELS = 20


@dataclass
class Tables:
    """`stated` are the study's own. `failed` and `varying` say, by its number, why one of them is not among those."""

    subject: Subject
    stated: list[Table] = field(default_factory=list)
    failed: dict[int, str] = field(default_factory=dict)
    varying: dict[int, str] = field(default_factory=dict)

    @classmethod
    def of(cls, subject: Subject) -> Tables:
        tables = cls(subject)
        for number, table in enumerate(subject.settings.tables[:MOST_TABLES], 1):
            try:
                plan = Tabulation.plan(subject.published, table)
            except InputError as error:
                tables.failed[number] = str(error)
                continue
            if plan.varying:
                tables.varying[number] = plan.varying.computed[0].result.name
            else:
                tables.stated.append(table)
        return tables

    def __getitem__(self, table: Table) -> Shown:
        return self._shown[key_of(table)]

    @cached_property
    def _shown(self) -> dict[object, Shown]:
        first = [*self.overall, *self.each_score, *self.usual, *self.stated, *filter(None, [self.by_place])]
        first += self.behind_gaps.values()
        in_places = list(self.behind_gaps_in_places.values())
        requests = {key_of(table): table for table in [*first, *in_places, *self.behind_trends]}
        # What the report adds for the jurisdictions must not cost the study's own tables their cells.
        of_all = [self.subject.table(by=self.subject.places)] if self.by_place and self.by_place.where else []
        own = set(map(key_of, self.stated))
        lesser = [requests[key] for key in map(key_of, [*in_places, *of_all]) if key not in own]
        return dict(zip(requests, shown_tables(self.subject, list(requests.values()), lesser), strict=True))

    @cached_property
    def overall(self) -> list[Table]:
        """The headline score's mean and SD."""
        subject = self.subject
        return [subject.table(), subject.table(statistic="sd")] if subject.score and not subject.apart else []

    @cached_property
    def each_score(self) -> list[Table]:
        """Every score's mean, or in independent samples those of the first few."""
        subject = self.subject
        if subject.apart and subject.score:
            scores = list(dict.fromkeys([subject.score, *subject.published.scores]))[:_SCORES_OF_EACH_SAMPLE]
            return [subject.table(score=name) for name in scores]
        return [subject.table(score=name) for name in subject.published.scores]

    @cached_property
    def levels(self) -> Table | None:
        return (
            self.subject.table(statistic="levels") if self.subject.settings.cuts_of(self.subject.score or "") else None
        )

    @cached_property
    def usual(self) -> list[Table]:
        """What a reader looks for first. These are of all students, whatever the study's own tables select."""
        subject = self.subject
        if not subject.score:
            return []
        wanted = [*(self.each_score if subject.apart else []), *filter(None, [self.levels])]
        if subject.places:
            wanted.append(subject.table(by=subject.places))
        if not self.stated:
            wanted += [subject.table(by=[each.name]) for each in subject.reporting_groups[:_USUAL_GROUPINGS]]
        return wanted

    @cached_property
    def by_place(self) -> Table | None:
        """The jurisdictions' means, of the students for whom the study gives them: public schools', for example."""
        if not (self.subject.score and self.subject.places):
            return None
        return self.subject.table(by=self.subject.places, where=self.subject.published.where_of_jurisdictions)

    @cached_property
    def groupings(self) -> dict[str, Variable]:
        """The reporting variables, by the text that asks for each. A tabulated one may have more than a few levels."""
        subject, found = self.subject, {}
        if not subject.score:
            return {}
        for text in (text for table in self.stated for text in table.by):
            (variable,) = subject.published.cells([text], "in `by`").variables
            if 2 <= len(variable.levels or []) <= _MOST_TABULATED_LEVELS:
                found[variable.name if subject.published.known(text) else text] = variable
        found |= {each.name: each for each in subject.reporting_groups}
        barred = set(map(folded, [*subject.places, subject.score]))
        return {
            text: variable
            for text, variable in found.items()
            if barred.isdisjoint(map(folded, subject.published.parsed(text).names))
        }

    @cached_property
    def behind_gaps(self) -> dict[str, Table]:
        """The means by each grouping. A gap would give away a mean that these keep secret."""
        return {} if self.subject.apart else {text: self.subject.table(by=[text]) for text in self.groupings}

    @cached_property
    def behind_gaps_in_places(self) -> dict[str, Table]:
        """Independent samples have no others, and so have these for every grouping."""
        subject = self.subject
        if not self.by_place or len(subject.published.ingested.samples) > MOST_ROWS:
            return {}
        where = self.by_place.where
        texts = [text for text in self.groupings if folded(text) not in map(folded, where)]
        texts = texts if subject.apart else texts[:_GAPS_IN_EACH_PLACE]
        return {text: subject.table(by=[*subject.places, text], where=where) for text in texts}

    @cached_property
    def behind_trends(self) -> list[Table]:
        """The means whose changes are shown: of all students first, then by jurisdiction and by the first grouping."""
        if not (self.subject.score and self.subject.cycle):
            return []
        wanted = [self.subject.table(), *filter(None, [self.by_place]), *list(self.behind_gaps.values())[:1]]
        return distinct(wanted)


def key_of(table: Table) -> object:
    """The same for two requests of one table, whatever the case of their names."""
    names = {"score": folded(table.score or ""), "by": list(map(folded, table.by))}
    return table.model_copy(update=names).model_dump_json()


def distinct(tables: list[Table]) -> list[Table]:
    found: dict[object, Table] = {}
    for table in tables:
        found.setdefault(key_of(table), table)
    return list(found.values())
