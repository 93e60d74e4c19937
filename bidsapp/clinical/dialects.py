"""A dialect is one cohort's or program's way of writing IDs, visits and codes, as data.

To add one, enter it in `DIALECTS` or `PROGRAMS`.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

from bidsapp.clinical.dictionary import Role, Statement
from bidsapp.clinical.tables import Table, column_key


@dataclass(frozen=True)
class Signature:
    """A signature is one way to recognise a cohort's table. Every part that is given must fit.

    Attributes
    ----------
    columns : tuple of tuple of str
        The table must have a column from each of these groups of alternative names.
    file_name : str
        The file's name must match this glob, in lower case.
    person, everyone : str, optional
        The label of at least one of the table's people, or of all of them, must match this regular expression.
    is_borrowed : bool
        It says that other cohorts' tables look like this too, so that their numbers could be anyone's.
    """

    columns: tuple[tuple[str, ...], ...] = ()
    file_name: str = "*"
    person: str | None = None
    everyone: str | None = None
    is_borrowed: bool = False

    def fits(self, table: Table, people: Collection[str]) -> bool:
        """Tell whether the table, whose rows are about these people, has this signature."""
        return (
            all(table.has(*alternatives) for alternatives in self.columns)
            and fnmatchcase(table.path.name.casefold(), self.file_name)
            and (self.person is None or any(re.fullmatch(self.person, label) for label in people))
            and (
                self.everyone is None or (bool(people) and all(re.fullmatch(self.everyone, label) for label in people))
            )
        )


@dataclass(frozen=True)
class RosterNumber:
    """A roster number is a bare number that stands for a person, as ADNI's RID does.

    The ID `column` holds such numbers, and the format string `template` makes an ID of the cohort's from the digits.
    """

    column: str
    template: str

    def as_id(self, text: str) -> str:
        """Return the ID for a cell of the column. Anything but a whole number stays as it is."""
        digits = re.sub(r"[.,]0+$", "", text)
        return self.template.format(digits) if digits.isdigit() else text


@dataclass(frozen=True, eq=False)
class Dialect:
    """A dialect holds one cohort's conventions.

    `id_pattern` and `names_with_visit` also read the names of folders, which belong to no table, so they must match
    this cohort's names alone. The visit codes also read the sessions of the people who have such an ID. Everything else
    applies only to the tables that have one of the `signatures`. Columns are named as `column_key` spells them, except
    in `entry_columns`.

    Attributes
    ----------
    id_columns : tuple of str
        These columns name the person, in order of preference.
    id_pattern : str, optional
        This regular expression matches a person's ID, in any letter case. IDs whose groups agree are one person.
    roster_number : RosterNumber, optional
        It says how a bare number names a person.
    names_with_visit : tuple of str
        These regular expressions have two groups, the person and the visit.
    scan_columns : tuple of str
        These columns hold such names, and so tell a row's visit.
    visit_columns : tuple of str
        These columns each give a name of the row's visit. A scan may have any of them.
    key_columns : mapping of str to tuple of str
        It gives further names of the columns with the "date", and with the "day" since entry into the study.
    date_parts : tuple of tuple of str
        These columns hold a visit's year, month and day. The first three that a table has count.
    visit_codes : mapping of str to str
        It maps regular expressions for codes, in lower case and without underscores or leading zeros, to visits: "m12"
        is month 12, "d30" is day 30, and "sc" is screening. The visit may refer to a group, as ``\\1``.
    has_rescans : bool
        It says that the codes for one visit name different scans of it, and are not just other spellings.
    entry_visits : tuple of str
        These visits count as month 0, so that they and the baseline can stand in for each other.
    later_visits : tuple of str
        These regular expressions match the visits of later phases, in the order of time.
    missing_codes : mapping of str to tuple of float or str
        It maps globs for columns to the numbers or words that mean "missing" in them.
    label_columns : tuple of str
        One diagnosis is spread over these columns. The first names them all.
    label_codes, label_texts : mapping of str to mapping of str to str
        For each label column, they map its numeric codes, and regular expressions for its texts, to diagnoses.
    genotype_codes : mapping of str to mapping of str to str
        For each APOE column, it maps the codes to genotypes.
    label_change : str, optional
        This word stands between an earlier and the present diagnosis, where one cell holds both.
    sex_codes : mapping of str to str
        It maps codes to "M" or "F".
    entry_columns : tuple of str
        These columns, spelt exactly, repeat the value at entry on every visit's row. In another letter case they count
        as such only if the table shows that they do.
    columns : mapping of str to Statement
        It maps regular expressions for the cohort's names of columns to what each is. The first that fits wins.
    untrusted_columns : tuple of str
        A column whose name contains one of these regular expressions is never read.
    untrusted_alleles : tuple of str
        These two APOE allele columns need checking against the count of e4 copies.
    warning : str, optional
        It says why those columns are not read, and what to do. It is logged once for a study that has such tables.
    """

    name: str
    signatures: tuple[Signature, ...] = ()
    id_columns: tuple[str, ...] = ()
    id_pattern: str | None = None
    roster_number: RosterNumber | None = None
    names_with_visit: tuple[str, ...] = ()
    scan_columns: tuple[str, ...] = ()
    visit_columns: tuple[str, ...] = ()
    key_columns: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    date_parts: tuple[tuple[str, str, str], ...] = ()
    visit_codes: Mapping[str, str] = field(default_factory=dict)
    has_rescans: bool = False
    entry_visits: tuple[str, ...] = ()
    later_visits: tuple[str, ...] = ()
    missing_codes: Mapping[str, tuple[float | str, ...]] = field(default_factory=dict)
    label_columns: tuple[str, ...] = ()
    label_codes: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    label_texts: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    genotype_codes: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    label_change: str | None = None
    sex_codes: Mapping[str, str] = field(default_factory=dict)
    entry_columns: tuple[str, ...] = ()
    columns: Mapping[str, Statement] = field(default_factory=dict)
    untrusted_columns: tuple[str, ...] = ()
    untrusted_alleles: tuple[str, ...] = ()
    warning: str | None = None

    def missing_codes_in(self, column: str) -> list[str]:
        """Return the codes that mean "missing" in this column."""
        key = column_key(column)
        return [str(code) for glob, codes in self.missing_codes.items() if fnmatchcase(key, glob) for code in codes]

    def statement_on(self, column: str) -> Statement | None:
        """Return what the cohort means by a column of this name."""
        for pattern, statement in self.columns.items():
            if re.fullmatch(pattern, column_key(column)):
                return replace(statement, source=f"{self.name}'s names")
        return None

    def trusts(self, column: str) -> bool:
        """Tell whether this column's values may be used."""
        return not any(re.search(pattern, column_key(column)) for pattern in self.untrusted_columns)

    def roster_number_in(self, column: str) -> RosterNumber | None:
        """Return the cohort's roster number, if this ID column holds it."""
        is_its_column = self.roster_number and self.roster_number.column == column_key(column)
        return self.roster_number if is_its_column else None


def _holds(variable: str) -> Statement:
    return Statement("", variable=variable)


def _in(units: str) -> Statement:
    return Statement("", Role.MEASUREMENT, units=units)


_ID, _TIME, _QUALITY, _BACKGROUND = (
    Statement("", role) for role in (Role.ID, Role.TIME, Role.QUALITY, Role.BACKGROUND)
)

# For tables of no known cohort. Its names and visit codes are understood in every cohort's tables too.
PLAIN = Dialect(
    "plain",
    names_with_visit=(
        r"(?i)(.+?)_ses-([A-Za-z0-9+]+)(?:_.+|\.long\..+)?",
        r"(?=.+\.long\.(.+))(.+?)\.long\..+",  # FreeSurfer's time point, and then its base, which is the person
        r"(sub-[A-Za-z0-9+]+)()(?:_[a-z]+-[A-Za-z0-9]+)*(?:_T1w)?",
    ),
    visit_codes={"bl": "m0", "baseline": "m0", "screening": "sc", r"months?(\d+)": r"m\1", r"(\d+)months?": r"m\1"},
)

_CN_MCI_AD = {"1": "CN", "2": "MCI", "3": "AD"}
_MALE_FIRST = {"1": "M", "2": "F"}

_ADNI_IDS = ("ptid", "rid")
_ADNI_PERSON = r"(?!000S)(?i:(adni)?\d{3}s\d{4,5})"
ADNI = Dialect(
    "ADNI",
    # Other studies call their IDs PTID or RID too, so those columns alone prove nothing.
    signatures=(
        Signature(columns=(_ADNI_IDS, ("viscode2", "colprot", "origprot"))),
        Signature(columns=(_ADNI_IDS, ("viscode",), ("phase",))),
        *(Signature(columns=(_ADNI_IDS,), file_name=name) for name in ("adni*", "dxsum*", "upennbiomk*", "ucsffs*")),
        Signature(columns=((*_ADNI_IDS, "viscode2", "imagedataid"),), person=_ADNI_PERSON),
        Signature(columns=(("subject",), ("visit",), ("acqdate",)), person=_ADNI_PERSON),  # the IDA's list of images
        Signature(columns=(_ADNI_IDS, ("viscode",)), is_borrowed=True),
    ),
    id_pattern=r"(?:adni)?\d{3}_?s_?(\d{4,5})",
    roster_number=RosterNumber("rid", "000_S_{:0>4}"),  # a RID does not tell the site, so 000 stands in
    visit_columns=("viscode2", "viscode"),
    key_columns={"date": ("acqdate",)},
    # The codes init, v06 and 4_init are absent: they open a later phase for someone who is already enrolled.
    visit_codes={"scmri|v1|v2|4sc": "sc", "v3|4bl": "m0"},
    entry_visits=("sc",),
    later_visits=(r"v\d+", r"init|y\d+", "4init", r"4m\d+"),
    missing_codes={"*": (-1, -4, -5), "diagnosis": (10,)},  # 10 is a visit at which no diagnosis was made
    label_columns=("diagnosis", "dxchange", "dxcurren"),  # in ADNI3 and 4, in ADNI GO and 2, and in ADNI1
    label_codes={
        "diagnosis": _CN_MCI_AD,
        "dxchange": dict.fromkeys("179", "CN") | dict.fromkeys("248", "MCI") | dict.fromkeys("356", "AD"),
        "dxcurren": _CN_MCI_AD,
    },
    label_change=" to ",  # early ADNIMERGE files have "MCI to Dementia"
    sex_codes=_MALE_FIRST,
    entry_columns=("AGE",),
    columns={
        "m": _TIME,
        "ventricles|hippocampus|wholebrain|entorhinal|fusiform|midtemp": _in("mm3"),
        "ptdob|ptdobyy": _holds("birth_date"),
        "ptdobmm": _TIME,
        "loni[su]id": _ID,
        "fsver": _holds("freesurfer_version"),
        r"version|imagetype|basetp\d": _BACKGROUND,
        # UCSF's FreeSurfer tables. TADPOLE adds the table's name to each column's.
        "st10cv(ucsffs.*)?": _holds("head_size"),
        r"st\d+(sv|cv|hs)(ucsffs.*)?": _in("mm3"),
        r"st\d+sa(ucsffs.*)?": _in("mm2"),
        r"st\d+t[as](ucsffs.*)?": _in("mm"),
    },
)

# Its tables have ADNI's column names, for other people.
AIBL = Dialect(
    "AIBL",
    signatures=(Signature(columns=(("rid",),), file_name="aibl*"),),
    id_pattern=r"aibl_?(\d+)",
    roster_number=RosterNumber("rid", "AIBL{}"),
    missing_codes={"*": (-1, -4)},
    label_columns=("diagnosis", "dxcurren"),
    label_codes={"dxcurren": _CN_MCI_AD},
    sex_codes=_MALE_FIRST,
)

_OASIS_ID_COLUMNS = ("oasissessionlabel", "adrcadrcclinicaldataid", "oasisid")
OASIS = Dialect(
    "OASIS",
    signatures=(Signature(columns=(_OASIS_ID_COLUMNS,)), Signature(person=r"(?i)oas(is)?[1-4]\d{4}")),
    id_columns=_OASIS_ID_COLUMNS,
    id_pattern=r"oas(?:is)?([1-4])_?(\d{4})",
    names_with_visit=(r"(?i)(OAS\d{5})_\w+_(d-?\d+)", r"(?i)(OAS\d_\d{4})_(MR\d)"),
    scan_columns=("mriid", "mrid", "label", "mrsession", "fsfsdataid"),
    columns={"mrsession|fsfsdataid": _ID, "version": _holds("freesurfer_version"), "includedt1s": _BACKGROUND},
    key_columns={"day": ("mrdelay",)},
    visit_codes={r"mr(\d)": r"\1"},
    label_texts={
        "dx1": {r"(AD dem|DAT)\b(?!.*cannot be primary).*": "AD Dementia", "No dementia": "Cognitively normal"}
    },
)

MIRIAD = Dialect(
    "MIRIAD",
    signatures=(Signature(person=r"(?i)miriad\d+((ad|hc)[mf])?"),),
    id_pattern=r"miriad_?(\d+)(?:_?(?:ad|hc)_?[mf])?",
    # A visit can have two scans. Each is a session of its own, as 2MR1 and 2MR2, and both belong to visit 2.
    names_with_visit=(
        r"(?i)(miriad_\d+)(?:_(?:AD|HC)_[MF])?_(\d+_MR_\d+|\d+(?=_[a-z]+$))(?:_[a-z]+)?",
        # As a BIDS label, a scan's name has lost its underscores. A person's number has three digits.
        r"(?i)(?:sub-)?(miriad\d{3})(?:(?:AD|HC)[MF])?(\d+MR\d+)",
    ),
    scan_columns=("mrid", "label"),
    visit_codes={r"(\d+)mr\d+": r"\1"},
    has_rescans=True,
)

_NACC_REGIONS = (
    *("cac", "cmf", "cun", "ent", "fus", "infpar", "inftemp", "insula", "isthc", "latocc", "latorbf"),
    *("ling", "medorbf", "midtemp", "parcen", "parhip", "parsop", "parorb", "partri", "percal", "poscen"),
    *("poscin", "precen", "precun", "rosanc", "rosmf", "supfr", "suppar", "suptem", "supmar", "trtem"),
)
# Regular expressions. A thickness adds an m to its region's name, within seven letters.
_NACC_VOLUMES = (
    "nacc(brnv|wmvl)|(gray|white|csf|wmh|hippo)vol|[lr]hippo|cere(all|tiss|csf|gr|wh)|[lr]?latvent|thirvent"
    f"|[lr]?(frcort|occ?cort|parcort|tempcor)|(front|occip|par|temp)(gry|wht|csf)|[lr]({'|'.join(_NACC_REGIONS)})"
)
_NACC_THICKNESSES = f"[lr]({'|'.join(region[:6] for region in _NACC_REGIONS)})m"
# With eights there was no scan, and with nines the measure was not computed.
_NACC_NOT_MEASURED = tuple(
    f"{digit * whole}.{digit * decimals}" for digit in "89" for whole in (1, 2, 3, 4) for decimals in (3, 4)
)

_NOT_TESTED = (95, 96, 97, 98)  # for a physical, a cognitive or another reason, or refused
_NOT_TIMED = (995, 996, 997, 998)

# Each column of the Uniform Data Set has codes of its own: 96 seconds is a real time. These are globs for columns.
_NACC_COLUMNS: dict[tuple[float | str, ...], str] = {
    (-4, *_NACC_NOT_MEASURED): "*",  # -4 is not on this version of the form
    (88, *_NOT_TESTED): "naccmmse mmse moca* mocbtots rey?rec reytcor reyfpos otrl?li mint?cnc",
    _NOT_TESTED: "mmseord? mmseorl? pentagon logimem memunits digi[fb] digi[fb]len digfor?? digbac?? animals veg wais "
    "boston trail?rr trail?li udsben?? udsver?? craft??? minttot? mint?cng cerad?rec ceradj6rec ceradj7*",
    _NOT_TIMED: "traila trailb",
    (888, *_NOT_TIMED): "otraila otrailb",
    (88, 99): "naccmoca naccmocb hispor racesec raceter smokyrs",
    (88,): "naccgds logiprev",
    (99,): "educ ineduc race naccnihr memtime craftdti cdrglob cdrsum",
    (9,): "naccne4s naccapoe hispanic primlang maristat nacclivs independ residenc handed naccfam naccmom naccdad",
    (8, 9): "naccsex birthsex bills taxes shopping games stove mealprep events payattn remdates travel",
    (88.8, 99.9): "height",
    (888, 999): "weight bpsys bpdias hrate decage naccdage",
    (8888, 9999): "naccyod",
    (888.8,): "naccbmi",
}
_NACC_MISSING_CODES = {glob: codes for codes, globs in _NACC_COLUMNS.items() for glob in globs.split()}

NACC = Dialect(
    "NACC",
    signatures=(Signature(columns=(("naccid", "naccudsd", "naccmmse"),)), Signature(everyone=r"(?i)nacc\d{6}")),
    id_columns=("naccid",),
    id_pattern=r"nacc_?(\d{6})",
    # NACCVNUM is not taken for the session: it counts clinical visits, and most of those have no scan.
    key_columns={"day": ("naccfdys",)},
    date_parts=(("mriyr", "mrimo", "mridy"), ("visityr", "visitmo", "visitday")),
    columns={
        "naccsex|birthsex": _holds("sex"),
        "birthyr": _holds("birth_date"),
        "naccicv": _holds("head_size"),
        "birthmo|nacc(vnum|avst|nvst|days|mnum|mrdy|nmri)|visit(yr|mo|day)": _TIME,
        "nacc(mria|mrfi|mrsa|mvol|dico|nift)|mri(t1|t2|dti|dwi|flair|other|field|manu|modl)|formver": _BACKGROUND,
        "naccageb": _BACKGROUND,
        "nacc(died|mod|yod|dage|autp)|decage": Statement("", Role.OUTCOME),
        _NACC_VOLUMES: _in("mL"),
        _NACC_THICKNESSES: _in("mm"),
    },
    missing_codes=_NACC_MISSING_CODES,
    # 8 occurs in recent downloads, and stays a label of its own.
    label_codes={"naccudsd": {"1": "CN", "2": "Impaired, not MCI", "3": "MCI", "4": "Dementia", "8": "8"}},
    genotype_codes={"naccapoe": {"1": "3/3", "2": "3/4", "3": "2/3", "4": "4/4", "5": "2/4", "6": "2/2"}},
    sex_codes=_MALE_FIRST,
)

# Clinica's converter attaches the alleles by row position, so they can be someone else's.
CLINICA_ADNI = Dialect(
    "Clinica's ADNI",
    signatures=(Signature(columns=(("apoegen1",), ("apoegen2",))),),
    untrusted_alleles=("apoegen1", "apoegen2"),
)

# Clinica's converter merges these on the session alone, without the participant.
_MERGED = ("dx1", "mmse", "cdr", "sumbox", "memory", "orient", "judgment", "commun", "homehobb", "perscare")
CLINICA_OASIS3 = Dialect(
    "Clinica's OASIS-3",
    signatures=(
        Signature(columns=(("sumbox",), ("dx1",)), file_name="sub-oas3*"),
        Signature(columns=(("sourcesessionid",), _MERGED), file_name="sub-oas3*"),
    ),
    visit_columns=("sourcesessionid",),
    untrusted_columns=tuple(f"^{column}$" for column in _MERGED),
    warning="The diagnosis (dx1) and the scores in Clinica's OASIS-3 sessions files can be someone else's, and are "
    "ignored. Give the original table, OASIS3_UDSb4_cdr.csv (--clinical).",
)

ENIGMA = Dialect("ENIGMA", signatures=(Signature(columns=(("subjid",), ("dx",))),), sex_codes={"1": "M", "2": "F"})

# The first that fits a table wins, so a cohort that borrows another's columns goes before it.
DIALECTS = {
    dialect.name: dialect for dialect in (CLINICA_OASIS3, AIBL, ADNI, OASIS, NACC, MIRIAD, CLINICA_ADNI, ENIGMA)
}

# What a program wrote can be of any cohort, so these hold beside the cohort's dialect.
_REDCAP_FIELDS = ("eventname", "repeatinstrument", "repeatinstance", "dataaccessgroup", "surveyidentifier")
_REDCAP_CODES = "NI INV UNK NASK ASKU NAV MSK NAVU NP QS QI TRC UNC DER PINF NINF"
REDCAP = Dialect(
    "REDCap",
    signatures=(
        Signature(columns=(tuple(f"redcap{field}" for field in _REDCAP_FIELDS),)),
        Signature(columns=(("recordid", "studyid"), _REDCAP_FIELDS)),  # an export with labels
    ),
    key_columns={"session_id": ("redcapeventname", "eventname", "redcaprepeatinstance", "repeatinstance")},
    missing_codes={"*": tuple(_REDCAP_CODES.split())},
    columns={
        "(redcap)?dataaccessgroup": _holds("site"),
        "(redcap)?(eventname|repeatinstrument|repeatinstance)": _TIME,
        "(redcap)?surveyidentifier": _ID,
    },
)
SYNTHSEG = Dialect(
    "SynthSeg",
    signatures=(Signature(columns=(("totalintracranial",),)),),
    columns={"totalintracranial": _holds("head_size"), "ctx[lr]h[a-z]+": _in("mm3")},
)
_VOLBRAIN_HEAD_SIZES = ("intracranialcavityicvolumecm3", "tissueiccm3")
VOLBRAIN = Dialect(
    "volBrain",
    signatures=(Signature(columns=(_VOLBRAIN_HEAD_SIZES,)),),
    columns={
        "|".join(_VOLBRAIN_HEAD_SIZES): _holds("head_size"),
        "scalefactor|imageorientation": _BACKGROUND,
        "m?snr|qc|qualitycontrol": _QUALITY,
        ".+cm3": _in("cm3"),
        ".+(volume|total|right|left|as+ym+etry)": _in("%"),
    },
)
PROGRAMS = (REDCAP, SYNTHSEG, VOLBRAIN)


def programs_of(table: Table) -> list[Dialect]:
    """Return the dialects of the programs that wrote a table."""
    return [program for program in PROGRAMS if any(signature.fits(table, ()) for signature in program.signatures)]


def dialect_of(table: Table, people: Collection[str] = (), *, must_be_sure: bool = False) -> Dialect:
    """Return the dialect of a table, from its name, its columns and, once they are known, the labels of its people.

    With `must_be_sure`, the signatures that other cohorts borrow do not count.
    """
    for dialect in DIALECTS.values():
        signatures = [signature for signature in dialect.signatures if not (must_be_sure and signature.is_borrowed)]
        if any(signature.fits(table, people) for signature in signatures):
            return dialect
    return PLAIN
