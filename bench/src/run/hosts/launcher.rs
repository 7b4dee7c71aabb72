//! How a worker gets to another host: through OpenSSH, Slurm, or any command like them.

use std::process::Command;

use anyhow::Result;
use rustix::process::Signal;

use super::link::Link;
use ioduel_sys::tree;
use ioduel_sys::units::Usage;

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Across machines")]
pub struct Hosts {
    /// Run the servers on this host [default: this one; with slurm, the allocation's first node]
    #[arg(long, value_name = "HOST")]
    server_host: Option<String>,
    /// Send load from this host (repeatable) [default: this one; with slurm, the other nodes]
    #[arg(long, value_name = "HOST")]
    load_host: Vec<String>,
    /// The name or address at which the load hosts reach the server [default: --server-host]
    #[arg(long, value_name = "ADDRESS")]
    server_address: Option<String>,
    /// Run the upstreams on this host [default: the server's]
    #[arg(long, value_name = "HOST")]
    upstream_host: Option<String>,
    /// The name or address at which the servers reach the upstreams [default: --upstream-host]
    #[arg(long, value_name = "ADDRESS", requires = "upstream_host")]
    upstream_address: Option<String>,
    /// ssh, slurm, or a command such as 'kubectl exec -i {host} --'
    #[arg(long, value_name = "ssh|slurm|TEMPLATE", default_value = "ssh")]
    launcher: String,
    /// Where ioduel is on the other hosts
    #[arg(long, value_name = "PATH", default_value = "ioduel")]
    remote_ioduel: String,
}

impl Hosts {
    /// The server's worker, the load's workers, and the name by which those find that.
    pub fn launch(&self) -> Result<(Link, Vec<Link>, String)> {
        let (mut server, mut loads) = (self.server_host.clone(), self.load_host.clone());
        if self.launcher == "slurm" && (server.is_none() || loads.is_empty()) {
            let mut nodes = allocation()?;
            if nodes.len() > 2 {
                nodes.retain(|node| Some(node) != self.upstream_host.as_ref());
            }
            let server = server.get_or_insert_with(|| {
                nodes
                    .iter()
                    .find(|node| !loads.contains(node))
                    .unwrap_or(&nodes[0])
                    .clone()
            });
            if loads.is_empty() {
                loads = nodes
                    .iter()
                    .filter(|node| nodes.len() == 1 || *node != server)
                    .cloned()
                    .collect();
            }
        }
        for host in server.iter().chain(&loads) {
            check_name(host)?;
        }
        let address = match (&self.server_address, &server) {
            (Some(address), _) => address.clone(),
            (None, Some(host)) => without_user(host),
            (None, None) if loads.is_empty() => "127.0.0.1".to_owned(),
            (None, None) => rustix::system::uname()
                .nodename()
                .to_string_lossy()
                .into_owned(),
        };
        let server = match server {
            Some(host) => self.remote(&host)?,
            None => Link::local("the server side")?,
        };
        let loads = if loads.is_empty() {
            vec![Link::local("the load side")?]
        } else {
            loads
                .iter()
                .map(|host| self.remote(host))
                .collect::<Result<_>>()?
        };
        Ok((server, loads, address))
    }

    /// The upstreams' worker, if they have a host of their own, and the name by which it is found.
    pub fn launch_upstream(&self) -> Result<Option<(Link, String)>> {
        let Some(host) = &self.upstream_host else {
            return Ok(None);
        };
        check_name(host)?;
        let address = self.upstream_address.clone();
        Ok(Some((
            self.remote(host)?,
            address.unwrap_or_else(|| without_user(host)),
        )))
    }

    fn remote(&self, host: &str) -> Result<Link> {
        let mut program = self.remote_ioduel.clone();
        let template = match self.launcher.as_str() {
            "ssh" => {
                // ssh hands its arguments to the remote user's shell.
                program = shlex::try_quote(&program)
                    .map_err(|error| Usage(format!("--remote-ioduel: {error}")))?
                    .into_owned();
                "ssh -T -- {host}"
            }
            "slurm" => {
                "srun --nodes=1 --ntasks=1 --nodelist={host} --overlap --whole --cpu-bind=none --unbuffered --quiet"
            }
            template => template,
        };
        let words = shlex::split(template).filter(|_| template.contains("{host}"));
        let words = words.ok_or_else(|| {
            Usage(
                "--launcher is ssh, slurm, or a command with {host} in it and its quotes closed"
                    .to_owned(),
            )
        })?;
        let mut words = words.iter().map(|word| word.replace("{host}", host));
        let mut command = Command::new(words.next().unwrap_or_default());
        // If the network is cut, the launcher would otherwise outlive this process.
        tree::on_our_death(&mut command, Signal::TERM);
        command.args(words).args([&program, "worker", "--identify"]);
        Ok(Link::remote(host, &mut command)?)
    }
}

fn without_user(host: &str) -> String {
    host.rsplit('@').next().unwrap_or(host).to_owned()
}

/// Accepts only a host name that no launcher could take for an option or for shell syntax.
fn check_name(host: &str) -> Result<(), Usage> {
    let plain = host
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "._-@:/".contains(c));
    if plain && !host.is_empty() && !host.starts_with('-') && !host.contains("@-") {
        return Ok(());
    }
    Err(Usage(format!(
        "{host:?} is not a host name: it may hold letters, digits and . _ - @ : /, and may not start with -"
    )))
}

fn allocation() -> Result<Vec<String>, Usage> {
    let listed = std::env::var_os("SLURM_JOB_NODELIST").and_then(|list| {
        Command::new("scontrol")
            .args(["show", "hostnames"])
            .arg(list)
            .output()
            .ok()
    });
    let nodes = listed.map(|output| {
        String::from_utf8_lossy(&output.stdout)
            .lines()
            .map(str::to_owned)
            .collect::<Vec<_>>()
    });
    nodes.filter(|nodes| !nodes.is_empty()).ok_or_else(|| {
        Usage("--launcher slurm needs an allocation: run this under salloc or sbatch".to_owned())
    })
}
