use std::fs;

/// What a process uses, from Linux's /proc.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    /// Resident memory, in KiB.
    pub resident_kib: u64,
    /// The most resident memory that it ever had, in KiB.
    pub peak_kib: u64,
    /// Open file descriptors.
    pub descriptors: usize,
    /// Threads.
    pub threads: u64,
    /// Memory maps.
    pub maps: usize,
    /// User and system time so far, in hundredths of a second.
    pub cpu_ticks: u64,
}

impl Usage {
    pub(crate) fn of(pid: u32) -> Self {
        let read = |file| fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
        let status = read("status");
        let figure = |key| {
            let rest = status.lines().find_map(|line| line.strip_prefix(key)).expect("the host is running");
            rest.split_whitespace().next().unwrap().parse().unwrap()
        };
        let stat = read("stat");
        // Fields 14 and 15; the name in parentheses is field 2.
        let times = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2);
        Usage {
            resident_kib: figure("VmRSS:"),
            peak_kib: figure("VmHWM:"),
            descriptors: fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count(),
            threads: figure("Threads:"),
            maps: read("maps").lines().count(),
            cpu_ticks: times.map(|ticks| ticks.parse::<u64>().unwrap()).sum(),
        }
    }
}
