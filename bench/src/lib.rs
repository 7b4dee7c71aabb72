pub mod load;
pub mod units;
