"""A support desk whose handlers keep nothing between requests, as a web application's would.

Each handler opens a client of its own. A ticket stays held after that client has gone, because
its lease has a deadline, and the receipt is all that the next handler needs. Urgent
tickets go first, and customers take turns, so that none can flood out the others.
"""

import tempfile

from blizzard import Client, LeaseLost, LocalCluster


def open_ticket(address: str, customer: str, text: str, urgent: bool = False) -> str:
    with Client(address) as client:
        return client.queue("tickets").enqueue(text, priority=1 if urgent else 0, tenant=customer)


def claim_ticket(address: str) -> str:
    with Client(address) as client:
        ticket = client.queue("tickets").dequeue(wait=30, lease=15 * 60)
        if ticket is None:
            raise TimeoutError("no ticket is waiting")
        print(f"claimed for {ticket.tenant}: {ticket.body.decode()} (attempt {ticket.attempts})")
        return ticket.receipt


def hold_ticket(address: str, receipt: str, seconds: float) -> None:
    with Client(address) as client:
        client.message(receipt).extend(seconds)


def answer_ticket(address: str, receipt: str, answer: str) -> None:
    with Client(address) as client:
        try:
            ticket = client.message(receipt)
            ticket.ack(then=[("replies", f"{ticket.body.decode()} -> {answer}")])
        except LeaseLost:
            print(f"too late: {answer}")


def main(address: str) -> None:
    with Client(address) as client:
        for name in ["tickets", "replies"]:
            client.create_queue(name)
        invoice = open_ticket(address, "ada", "Where is my invoice?")
        open_ticket(address, "bob", "The site is down", urgent=True)

        answer_ticket(address, claim_ticket(address), "It is back")

        # This ticket is left unanswered until its lease runs out, and is then claimed again.
        forgotten = claim_ticket(address)
        print("the invoice ticket is", client.track(invoice).state)
        hold_ticket(address, forgotten, seconds=0.1)
        receipt = claim_ticket(address)
        answer_ticket(address, forgotten, "Let me look")
        answer_ticket(address, receipt, "Sent again")
        print("the invoice ticket is", client.track(invoice).state)

        # One customer sends a flood, and the next still waits behind only one of its tickets.
        for number in range(1, 21):
            open_ticket(address, "spam", f"Offer {number}")
        open_ticket(address, "ada", "How do I pay?")
        answer_ticket(address, claim_ticket(address), "No, thank you")
        answer_ticket(address, claim_ticket(address), "By card")

        for reply in client.queue("replies").consume(idle=0):
            with reply:
                print("reply:", reply.body.decode())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, LocalCluster(directory) as cluster:
        main(cluster.address)
