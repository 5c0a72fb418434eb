"""Fault campaigns: real sessions against a virtual iPhone, broken on purpose and then audited."""
