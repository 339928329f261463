pub fn count_allocation() -> crate::Result<()> {
    Ok(())
}
