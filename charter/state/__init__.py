"""What the admitted entries add up to: records, selections and the execution ledger."""
