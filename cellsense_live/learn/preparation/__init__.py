"""From a study's recordings to validated cohorts of wells at each training time point."""
