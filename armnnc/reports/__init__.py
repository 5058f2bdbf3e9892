"""What a conversion, verification or check found, as data and as documents."""
