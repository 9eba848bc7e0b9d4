named! {
    /// How much a finding matters, from least to most.
    #[non_exhaustive]
    pub enum Severity {
        Info = "INFO",
        Low = "LOW",
        Medium = "MEDIUM",
        High = "HIGH",
        Critical = "CRITICAL",
    }
}
