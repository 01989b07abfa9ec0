"""Made-up invoices whose right values are known. The layouts are model-written, and the values seeded."""

import random
from datetime import date, timedelta

_SELLERS = ("Harbour Rope Ltd", "Nordlicht GmbH", "Fenwick & Dale", "Atelier Moreau", "Kestrel Freight Inc.")
_BUYERS = ("Oban Marine Supply", "Lindqvist AB", "Pike Street Bakery", "Castellan Hotels")
_GOODS = ("Mooring line", "Site survey", "Pallet delivery", "Design hours", "Deck paint", "Annual licence")
_DATES = ("%Y-%m-%d", "%d %B %Y", "%b %d, %Y")
_LAYOUTS = (
    (
        "{seller}\nINVOICE {number}\nBill to: {buyer}\nDate: {issued}\n{due}{order}\n{items}\n"
        "Subtotal {net}\nTax {tax}\nTotal {total} {currency}\n",
        "Due: {}\n",
        "Purchase order: {}\n",
    ),
    (
        "Dear {buyer},\n\nplease find our invoice no. {number} of {issued}.{order} It covers:\n{items}\n"
        "With tax of {tax} on {net}, it comes to {currency} {total}.{due}\n\nKind regards\n{seller}\n",
        " We ask for payment by {}.",
        " It refers to your order {}.",
    ),
    (
        "Customer {buyer} | Account {account}\nIssued {issued} | Ref {number}{order}\n{items}\n"
        "AMOUNT PAYABLE ({currency}) {total}\nof which tax {tax}\n{due}Remit to {seller}\n",
        "Pay no later than {}\n",
        " | PO {}",
    ),
)


def invoice(seed):
    """Its text and its record. Half have no due date, and half no purchase order."""
    rng = random.Random(seed)
    issued = date(2025, 1, 1) + timedelta(rng.randrange(365))
    due = issued + timedelta(rng.choice([14, 30, 45])) if seed % 2 else None
    order = f"PO-{rng.randrange(10_000, 100_000)}" if seed // 2 % 2 else None
    items = [(name, rng.randint(1, 9), rng.randrange(500, 90_000)) for name in rng.sample(_GOODS, 3)]
    net = sum(count * cents for _, count, cents in items)
    record = {
        "seller": rng.choice(_SELLERS),
        "invoice_number": f"{rng.choice(['INV-', 'R', '2025/'])}{rng.randrange(100, 10_000)}",
        "issue_date": issued.isoformat(),
        "due_date": due and due.isoformat(),
        "purchase_order": order,
        "total": (net + net // 5) / 100,
    }
    (layout, due_line, order_line), dates = _LAYOUTS[seed % len(_LAYOUTS)], rng.choice(_DATES)
    text = layout.format(
        seller=record["seller"],
        buyer=rng.choice(_BUYERS),
        number=record["invoice_number"],
        account=rng.randrange(10_000, 100_000),
        issued=issued.strftime(dates),
        due=due_line.format(due.strftime(dates)) if due else "",
        order=order_line.format(order) if order else "",
        items="\n".join(f"{count} x {name} at {cents / 100:,.2f}" for name, count, cents in items),
        net=f"{net / 100:,.2f}",
        tax=f"{net // 5 / 100:,.2f}",
        total=f"{record['total']:,.2f}",
        currency=rng.choice(["EUR", "USD", "GBP"]),
    )
    return text, record
