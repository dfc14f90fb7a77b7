"""Documents that hold or describe other documents."""
