//! The scale on which findings are compared.

named! {
    /// How much a finding matters, from least to most.
    #[non_exhaustive]
    pub enum Severity {
        /// Worth knowing.
        Info = "INFO",
        /// CVSS 0.1 to 3.9.
        Low = "LOW",
        /// CVSS 4.0 to 6.9.
        Medium = "MEDIUM",
        /// CVSS 7.0 to 8.9.
        High = "HIGH",
        /// CVSS 9.0 and above.
        Critical = "CRITICAL",
    }
}
