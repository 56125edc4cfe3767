"""What `make test-models` last saw, and how it asks."""

import json
from pathlib import Path

RESULTS = Path(__file__).with_name("results.json")
BATCH, TOKENS, LAYERS = 2, 128, 4
VERDICTS = ("ready", "slow", "blocked")


def recorded():
    return json.loads(RESULTS.read_text())


def rate():
    """How many models are ready, and how many took a step."""
    verdicts = [row["verdict"] for row in recorded()["models"].values() if row["verdict"] in VERDICTS]
    return verdicts.count("ready"), len(verdicts)
