"""Write the stored results into the cards and the results page: `python -m hub_cards.pages`."""

import re
from pathlib import Path

from .loading import CARD, find_model, shipped_models
from .results import RESULTS, classes_table, read_results, results_table

RESULTS_PAGE = Path(__file__).parents[1] / "docs" / "results.md"
_SECTION = re.compile(r"(<!-- results of ([\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)


def refreshed(page: Path) -> str:
    """Return a page with fresh tables between each `<!-- results of NAME -->` and its `<!-- end -->`."""

    def section(match: re.Match[str]) -> str:
        results = read_results(find_model(match[2]) / RESULTS)
        tables = (
            [results_table(results, detailed=False)]
            if page.name == CARD
            else [results_table(results), classes_table(results)]
        )
        return match[1] + "\n\n".join(filter(None, tables)) + "\n" + match[3]

    return _SECTION.sub(section, page.read_text(encoding="utf-8"))


def pages() -> list[Path]:
    """Return the pages that show results."""
    return [RESULTS_PAGE, *(find_model(name) / CARD for name in shipped_models())]


if __name__ == "__main__":
    for path in pages():
        path.write_text(refreshed(path), encoding="utf-8")
