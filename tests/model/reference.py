"""A queue and its dead queue as two plain lists, with a record for each message."""

from collections.abc import Sequence
from dataclasses import dataclass, field

LEASE_GRACE_SECONDS = 3.0
NEVER = float("inf")


@dataclass(eq=False)
class Hold:
    holder: int | None
    since: float
    size: int


@dataclass(eq=False)
class Message:
    number: int
    key: str
    ready_at: float
    expires_at: float
    joined_at: float
    priority: int
    tenant: str
    attempts: int = 0
    hold: Hold | None = None
    last_hold: Hold | None = None
    held_until: float = NEVER
    suspect: bool = False
    ending: str | None = None

    @property
    def lane(self) -> tuple[int, str]:
        return self.priority, self.tenant


@dataclass
class Reference:
    window: int | None
    max_attempts: int | None
    backoff: tuple[float, float]
    max_hold: float | None
    dedup_window: float
    retention: float | None
    concurrency: int | None = None
    tenant_concurrency: int | None = None
    rate: tuple[int, float] | None = None
    tenant_rate: tuple[int, float] | None = None
    jitter: float = 0.0
    now: float = 0.0
    started: float = 0.0
    paused: bool = False
    live: list[Message] = field(default_factory=list)
    dead: list[Message] = field(default_factory=list)
    all: list[Message] = field(default_factory=list)
    dedup_ids: dict[str, tuple[Message, float]] = field(default_factory=dict)
    deliveries: dict[str, list[tuple[float, str]]] = field(default_factory=dict)
    """For each rate that is set, the time and tenant of every delivery since."""

    def configure(self, changes: dict[str, object]) -> None:
        vars(self).update(changes)
        for name in ("rate", "tenant_rate"):
            if getattr(self, name) is None:
                self.deliveries.pop(name, None)

    def enqueue(
        self, key: str, delay: float, ttl: float, dedup_id: str, priority: int, tenant: str
    ) -> Message:
        if (
            dedup_id in self.dedup_ids
            and self.now - self.dedup_ids[dedup_id][1] < self.dedup_window
        ):
            return self.dedup_ids[dedup_id][0]
        expires_at = self.now + ttl if ttl else NEVER
        times = self.now + delay, expires_at, self.now
        message = Message(len(self.all), key, *times, priority, tenant)
        self.all.append(message)
        self.live.append(message)
        if dedup_id:
            self.dedup_ids[dedup_id] = message, self.now
        return message

    def ready(self, from_dead: bool) -> list[Message]:
        queue = self.dead if from_dead else self.live
        return [each for each in queue if not each.hold and each.ready_at <= self.now]

    def obstacles(
        self, message: Message, taken: Sequence[Message] = (), key_runs: bool = False
    ) -> set[str]:
        """All that keeps a ready message out of a grant which has `taken` so far."""
        queue = self.live if message in self.live else self.dead
        index = queue.index(message)
        held = [each for each in queue if each.hold]
        elders = [each for each in queue[:index] if not (key_runs and each in taken)]
        found = {"key": message.key and any(each.key == message.key for each in elders)}
        if queue is self.live:
            found |= {"pause": self.paused, "window": index >= (self.window or NEVER)}
            granted = [each.tenant for each in taken]
            for name in ("concurrency", "tenant_concurrency", "rate", "tenant_rate"):
                if (limit := getattr(self, name)) is None:
                    continue
                used = [each.tenant for each in held] + granted
                if name.endswith("rate"):
                    limit, span = limit
                    earlier = self.deliveries.get(name, [])
                    used = [tenant for at, tenant in earlier if at >= self.now - span] + granted
                is_shared = not name.startswith("tenant")
                found[name] = (len(used) if is_shared else used.count(message.tenant)) >= limit
        return {name for name, applies in found.items() if applies}

    def oldest(self, from_dead: bool, count: int, key_runs: bool) -> list[Message]:
        """The only right grant from a queue that is not ranked."""
        taken: list[Message] = []
        for message in self.ready(from_dead):
            if self.obstacles(message, taken, key_runs):
                continue
            if len(taken) == count or (taken and (message.suspect or taken[0].suspect)):
                break
            taken.append(message)
        return taken

    def lease(self, taken: list[Message], holder: int, term: float) -> None:
        hold = Hold(None if term else holder, self.now, len(taken))
        for message in taken:
            message.hold, message.attempts = hold, message.attempts + 1
            message.last_hold = hold
            message.held_until = self.now + (term or self.max_hold or NEVER)
            for name in ("rate", "tenant_rate"):
                if getattr(self, name) and message in self.live:
                    self.deliveries.setdefault(name, []).append((self.now, message.tenant))

    def end(self, message: Message, ending: str) -> None:
        (self.live if message in self.live else self.dead).remove(message)
        message.ending, message.hold = ending, None

    def give_back(self, message: Message, delay: float = 0.0) -> None:
        message.hold, message.ready_at = None, self.now + delay
        if message.expires_at <= self.now:
            self.end(message, "expired")

    def release(self, message: Message, delay: float = 0.0) -> None:
        message.attempts -= 1
        self.give_back(message, delay)

    def nack(self, message: Message, delay: float | None) -> None:
        first, longest = self.backoff
        message.suspect = False
        self.fail(
            message, min(longest, first * 2 ** (message.attempts - 1)) if delay is None else delay
        )

    def fail(self, message: Message, delay: float = 0.0) -> None:
        if message in self.live and message.attempts >= (self.max_attempts or NEVER):
            self.reject(message)
        else:
            self.give_back(message, delay)

    def reject(self, message: Message) -> None:
        self.live.remove(message)
        self.dead.append(message)
        message.hold, message.last_hold, message.suspect = None, None, False
        message.ready_at, message.expires_at = self.now, NEVER

    def blame(self, message: Message, had_company: bool) -> None:
        is_excused, message.suspect = had_company and not message.suspect, True
        if is_excused:
            self.give_back(message)
        else:
            self.fail(message)

    def lose_holder(self, holder: int, died: bool, order: list[Message]) -> None:
        held = [each for each in order if each.hold and each.hold.holder == holder]
        for message in held:
            if died:
                self.blame(message, had_company=len(held) > 1)
            else:
                self.fail(message)

    def redrive(self) -> None:
        for message in [each for each in self.dead if not each.hold]:
            self.dead.remove(message)
            self.live.append(message)
            message.attempts, message.ready_at, message.suspect = 0, self.now, False
            message.joined_at, message.last_hold = self.now, None

    def let_time_pass(self) -> None:
        for message in self.live + self.dead:
            if not message.hold:
                if message.expires_at <= self.now:
                    self.end(message, "expired")
            elif self.now >= max(message.held_until, self.started + LEASE_GRACE_SECONDS):
                if message.hold.holder is None:
                    self.fail(message)
                else:
                    self.blame(message, had_company=message.hold.size > 1)
        for message in list(self.live):
            if self.now - message.joined_at >= (self.retention or NEVER):
                self.end(message, "expired")

    def state(self, message: Message) -> str:
        if message.ending or message.hold:
            return message.ending or "leased"
        if message in self.dead:
            return "dead"
        return "delayed" if message.ready_at > self.now else "ready"
