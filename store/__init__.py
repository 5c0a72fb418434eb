"""The session folder: logs, attachments, checkpoints, seals and the reader."""
