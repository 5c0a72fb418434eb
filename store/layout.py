"""The names in a session folder."""

DEFAULT_PARENT = "perfowl-sessions"

PLAN = "capture-plan.json"
LIVE = "report-live.json"
CHECKPOINT = "report-checkpoint.json"
FINAL = "report-final.json"
SEAL = "report-seal.json"
MANIFEST = "manifest.json"

RAW = "raw"
DERIVED = "derived"
# Apart from the series, so that reading summaries takes no longer for a longer session.
SCENES = "derived/scenes"
ATTACHMENTS = "attachments"
LOGS = "logs"

DATA_FOLDERS = (RAW, DERIVED, SCENES, ATTACHMENTS)
# Each data folder has one, listing its closed segments.
INDEX = "index.jsonl"
INDEXES = tuple(f"{folder}/{INDEX}" for folder in DATA_FOLDERS)
SEALED = (PLAN, LIVE, CHECKPOINT, FINAL, *INDEXES)

FORMAT_VERSION = 1
