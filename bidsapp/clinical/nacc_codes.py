"""The codes for missing values in NACC's Uniform Data Set. Each column has its own: 96 seconds is a real time."""

_NOT_TESTED = (95, 96, 97, 98)  # for a physical, a cognitive or another reason, or refused
_NOT_TIMED = (995, 996, 997, 998)

# Globs for columns, by their codes
_COLUMNS = {
    (-4,): "*",  # not on this version of the form
    (88, *_NOT_TESTED): "naccmmse mmse moca* mocbtots rey?rec reytcor reyfpos otrl?li mint?cnc",
    _NOT_TESTED: "mmseord? mmseorl? pentagon logimem memunits digi[fb] digi[fb]len digfor?? digbac?? animals veg wais "
    "boston trail?rr trail?li udsben?? udsver?? craft??? minttot? mint?cng cerad?rec ceradj6rec ceradj7*",
    _NOT_TIMED: "traila trailb",
    (888, *_NOT_TIMED): "otraila otrailb",
    (88, 99): "naccmoca naccmocb hispor racesec raceter smokyrs",
    (88,): "naccgds logiprev",
    (99,): "educ ineduc race naccnihr memtime craftdti cdrglob cdrsum",
    (9,): "naccne4s naccapoe hispanic primlang maristat nacclivs independ residenc handed naccfam naccmom naccdad",
    (8, 9): "bills taxes shopping games stove mealprep events payattn remdates travel",
    (88.8, 99.9): "height",
    (888, 999): "weight bpsys bpdias hrate decage",
    (888.8,): "naccbmi",
}
MISSING_CODES = {glob: codes for codes, globs in _COLUMNS.items() for glob in globs.split()}
