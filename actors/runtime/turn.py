"""The turn: handle the events that have arrived, sync once, and only then reply."""

from collections.abc import Callable, Iterable

from blizzard.actors.runtime.contract import Actor, Drained, Effect, Event, Publish, Send

_DRAINED = Drained()


def run_turn(
    actor: Actor, events: Iterable[Event], now: float, perform: Callable[[Effect], None]
) -> None:
    # Every reply waits, even one that wrote nothing: it may answer a retry whose original is in
    # this same turn and not yet durable.
    held: list[Effect] = []
    for event in (*events, _DRAINED):
        for effect in actor.handle(event, now):
            if type(effect) is Publish or (type(effect) is Send and effect.early):
                perform(effect)
            else:
                held.append(effect)
    actor.sync()
    for effect in held:
        perform(effect)
