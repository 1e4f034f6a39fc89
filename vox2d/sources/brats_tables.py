"""Labels, sites and patients' other names, from BraTS name mappings and the user's --labels."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from vox2d.sources.brats_names import GRADES, patient_stem
from vox2d.sources.tables import class_names, is_blank, read_table

_NAME_COLUMN = re.compile(r"bra_?ts.*|(tcga_tcia_|local_)?(id|name|case|subject|patient)(_?(id|name))?")
_LABEL_COLUMNS = ("label", "grade")


@dataclass
class Tables:
    labels: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))  # by upper-case name
    aliases: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))  # by stem
    sites: dict[str, str] = field(default_factory=dict)  # by stem
    _by_stem: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))

    def add(self, url: str, needs_labels: bool) -> set[str]:
        """Read one table, and return the stems that it names."""

        def is_header(columns: list[str]) -> bool:
            labelled = any(name in columns for name in _LABEL_COLUMNS)
            named = any(_NAME_COLUMN.fullmatch(name) for name in columns)
            return named and (labelled if needs_labels else sum(map(bool, columns)) > 1)

        table = read_table(url, is_header, "an id column" + " and a label or grade column" * needs_labels)
        name_columns = [name for name in table.columns if _NAME_COLUMN.fullmatch(name)]
        label_column = next((name for name in _LABEL_COLUMNS if name in table.columns), None)
        site_column = next((name for name in table.columns if name.startswith("site")), None)
        classes = class_names(row[label_column] for row in table.rows.values() if label_column)
        named = set()
        for row in table.rows.values():
            names = [_full(row[column], column) for column in name_columns if not is_blank(row[column])]
            stems = {patient_stem(name) for name in names}
            named |= stems
            for stem in stems:
                self.aliases[stem] |= stems
                if site_column and not is_blank(row[site_column]):
                    self.sites[stem] = row[site_column]
            if label_column and (label := classes[row[label_column]]):
                label = GRADES.get(label.lower(), label)
                for name in names:
                    self.labels[name].add(label)
                    self._by_stem[patient_stem(name)].add(label)
        return named

    def labels_of(self, name: str) -> set[str]:
        """A case's own rows count first, since a patient's visits may differ."""
        if own := self.labels.get(name.upper()):
            return own
        return set().union(*(self._by_stem.get(stem, ()) for stem in self.names_of(name)))

    def names_of(self, name: str) -> set[str]:
        """Every stem that the tables tie to this case's patient."""
        found, new = set(), {patient_stem(name)}
        while new:
            found |= new
            new = set().union(*(self.aliases.get(stem, ()) for stem in new)) - found
        return found


def _full(cell: str, column: str) -> str:
    # The 2021 tables give bare numbers, and spreadsheets strip their zeros.
    return cell.zfill(5) if cell.isdigit() and column in ("id", "brats21id", "brats2021") else cell.upper()
