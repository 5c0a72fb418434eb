"""What the processes agree on: messages, records, the channel, the registry and the plan."""
