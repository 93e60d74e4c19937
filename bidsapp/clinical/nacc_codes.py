"""NACC's names for measures of MRI, and its codes for missing values.

Each column of the Uniform Data Set has codes of its own: 96 seconds is a real time.
"""

_REGIONS = [
    "cac",
    "cmf",
    "cun",
    "ent",
    "fus",
    "infpar",
    "inftemp",
    "insula",
    "isthc",
    "latocc",
    "latorbf",
    "ling",
    "medorbf",
    "midtemp",
    "parcen",
    "parhip",
    "parsop",
    "parorb",
    "partri",
    "percal",
    "poscen",
    "poscin",
    "precen",
    "precun",
    "rosanc",
    "rosmf",
    "supfr",
    "suppar",
    "suptem",
    "supmar",
    "trtem",
]
# Regular expressions. A thickness adds an m to its region's name, within seven letters.
VOLUMES = (
    "nacc(brnv|wmvl)|(gray|white|csf|wmh|hippo)vol|[lr]hippo|cere(all|tiss|csf|gr|wh)|[lr]?latvent|thirvent"
    f"|[lr]?(frcort|occ?cort|parcort|tempcor)|(front|occip|par|temp)(gry|wht|csf)|[lr]({'|'.join(_REGIONS)})"
)
THICKNESSES = f"[lr]({'|'.join(region[:6] for region in _REGIONS)})m"
# With eights there was no scan, and with nines the measure was not computed.
NOT_MEASURED = tuple(
    f"{digit * whole}.{digit * decimals}" for digit in "89" for whole in (1, 2, 3, 4) for decimals in (3, 4)
)

_NOT_TESTED = (95, 96, 97, 98)  # for a physical, a cognitive or another reason, or refused
_NOT_TIMED = (995, 996, 997, 998)

# Globs for columns, by their codes
_COLUMNS: dict[tuple[float | str, ...], str] = {
    (-4, *NOT_MEASURED): "*",  # -4 is not on this version of the form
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
    (888, 999): "weight bpsys bpdias hrate decage",
    (888.8,): "naccbmi",
}
MISSING_CODES = {glob: codes for codes, globs in _COLUMNS.items() for glob in globs.split()}
