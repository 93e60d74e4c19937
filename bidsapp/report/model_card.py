"""The card that goes with a saved model."""

from typing import Any

from bidsapp.blocks import block_title
from bidsapp.report.pages import in_words
from bidsapp.report.performance_sections import METRIC_TITLES

WARNING = "For research, not for diagnosis."


def card_facts(card: dict[str, Any], settings: dict[str, Any]) -> dict[str, str]:
    validation, cohort = card["validation"], card["cohort"]
    people = in_words([f"{count} {name}" for name, count in card["classes"].items()])
    facts = {
        "Model": f"{card['title']} ({card['recipe']})",
        "Trained on": f'{people} from "{card["dataset"]}"' + (" (simulated data)" if card["is_simulated"] else ""),
    }
    if cohort.get("age"):
        facts["Ages"] = "{:.3g} to {:.3g}".format(*cohort["age"])
    facts |= {
        name.capitalize(): ", ".join(f"{n} {level}" for level, n in cohort[name].items())
        for name in ("sex", "site")
        if name in cohort
    }
    facts["Features"] = ", ".join(map(block_title, card["blocks"]))
    if made := {name: value for name, value in settings.items() if not name.endswith("checksum")}:
        facts["Made with"] = "; ".join(f"{name.replace('_', ' ')}: {value}" for name, value in made.items())
    facts["Validation"] = f"{validation['cv']}, {validation['folds']} fold(s), {validation['repeats']} repeat(s)"
    for metric, own in card["performance"].items():
        title = METRIC_TITLES[metric] + (" (the headline)" if metric == card["headline_metric"] else "")
        facts[title] = f"{own['value']:.2f} (95% interval {own['ci_low']:.2f} to {own['ci_high']:.2f})"
    holds = "Yes: it stores the features of some or all training people. Share it only as you would share their data."
    facts["Holds individuals' features"] = holds if card["holds_individuals"] else "No."
    facts["Also stored"] = (
        "Digests of the training people's IDs and data, to recognise them. A guessed ID can be checked against them."
    )
    return facts


def card_markdown(card: dict[str, Any], settings: dict[str, Any]) -> str:
    facts = "\n".join(f"- **{name}**: {value}" for name, value in card_facts(card, settings).items())
    usage = "Apply it with `alzlearn BIDS_DIR OUTPUT_DIR group --apply-model THIS_FOLDER`."
    return f"# {card['contrast']}\n\n**{WARNING}**\n\n{facts}\n\n{usage}\n".replace("<", "\\<")
