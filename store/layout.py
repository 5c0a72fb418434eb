"""The names in a session folder."""

PLAN = "capture-plan.json"
LIVE = "report-live.json"
CHECKPOINT = "report-checkpoint.json"
FINAL = "report-final.json"
SEAL = "report-seal.json"
MANIFEST = "manifest.json"

RAW = "raw"
DERIVED = "derived"
ATTACHMENTS = "attachments"
LOGS = "logs"

# Each of the three data folders has one, listing its closed segments.
INDEX = "index.jsonl"
INDEXES = tuple(f"{folder}/{INDEX}" for folder in (RAW, DERIVED, ATTACHMENTS))
SEALED = (PLAN, LIVE, CHECKPOINT, FINAL, *INDEXES)

FORMAT_VERSION = 1
