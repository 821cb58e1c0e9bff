"""Models made of other models' predictions (section 2.3.2 and Appendix A)."""
