"""What a host does from run to run, by the contract: it checks inputs, carries state, and supplies the rest."""
