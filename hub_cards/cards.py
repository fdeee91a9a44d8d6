"""A model's card as the Hub shows it."""

from pathlib import Path
from typing import Any

from huggingface_hub import EvalResult, ModelCard

from .loading import CARD
from .results import METRIC_NAMES, RESULTS, read_results

TERMS = """| Corpus | Terms |
|---|---|
| POP909 (Wang et al., 2020) | MIT |
| EMOPIA (Hung et al., 2021), ASAP (Foscarin et al.) | CC BY-NC-SA 4.0 |
| Pianist8 (Chou et al.), Pop1K7 (Hsiao et al., 2021) | None stated |
| piano-midi.de, and Angioni et al.'s selection from it | Study and research |
| NES-MDB (Donahue et al., 2018) | Research |
| Lakh MIDI Dataset, clean subset (Raffel, 2016) | The collection is CC BY 4.0; the songs are copyrighted |"""


def hub_card(folder: Path, name: str, repository: str | None = None) -> str:
    """Return a model's card with its results as a `model-index`, and its example loading from a `repository`."""
    text = (folder / CARD).read_text(encoding="utf-8") if (folder / CARD).exists() else f"# {name}\n"
    if repository:
        text = text.replace(f"After `midibert export {name} midibert-{name}`, it needs", "It needs")
        text = text.replace(f'"midibert-{name}"', f'"{repository}"')
    card: Any = ModelCard(text, ignore_metadata_errors=True)
    if (folder / RESULTS).exists():
        card.data.model_name = f"midibert-{name}"
        card.data.eval_results = [
            EvalResult(
                task_type=card.data.pipeline_tag or "other",
                task_name=result.task,
                dataset_type="midi",
                dataset_name=f"{result.task}, {result.protocol} protocol: {result.measure}",
                dataset_config=f"{result.task}, {result.protocol}, {result.measure}",
                metric_type=result.headline,
                metric_name=METRIC_NAMES[result.headline],
                metric_value=result.metrics[result.headline]["value"],
            )
            for result in read_results(folder / RESULTS)
        ]
    return str(card.content)
