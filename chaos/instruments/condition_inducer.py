"""ConditionInducer: one condition at a time, which lasts only as long as the channel that enabled it."""

from perfowl.chaos.instruments.channel import SERVICES, Channel, Refusal, selector
from perfowl.chaos.phone.inducer import GROUP_NAMES, PROFILES


class ConditionInducer(Channel):
    IDENTIFIER = SERVICES + "ConditionInducer"
    NAME = "condition-inducer"

    def close(self) -> None:
        if self.phone.inducer.owner is self:
            self._end("disconnect")
        super().close()

    @selector("availableConditionInducers")
    def groups(self) -> list[dict[str, object]]:
        active = self.phone.inducer.active
        active_group = PROFILES[active].group if active else None
        return [
            {
                "identifier": group,
                "name": name,
                "isActive": group == active_group,
                "activeProfile": active if group == active_group else "",
                "isDestructive": False,
                "isInternal": False,
                "profilesSorted": True,
                "profiles": [
                    {"identifier": identifier, "name": profile.name, "description": f"{name}: {profile.name}"}
                    for identifier, profile in PROFILES.items()
                    if profile.group == group
                ],
            }
            for group, name in GROUP_NAMES.items()
        ]

    @selector("enableConditionWithIdentifier:profileIdentifier:")
    def enable(self, group: str, profile: str) -> bool:
        known, active = profile in PROFILES and PROFILES[profile].group == group, self.phone.inducer.active
        if active or not known:
            self.note("condition-refused", group=group, profile=profile)
            raise Refusal(
                f"A condition is already active: {active}" if known else f"No profile {profile} in {group}"
            )
        self.phone.inducer.switch(profile, self)
        self.note("condition-enabled", group=group, profile=profile)
        return True

    @selector("disableActiveCondition")
    def disable(self) -> bool:
        self._end("call")
        return True

    def _end(self, cause: str) -> None:
        if profile := self.phone.inducer.active:
            self.phone.inducer.switch(None)
            self.note("condition-disabled", group=PROFILES[profile].group, profile=profile, cause=cause)
