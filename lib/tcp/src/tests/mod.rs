mod endings;
mod hostile;
mod rig;
mod transfers;
