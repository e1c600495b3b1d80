fn main() -> std::process::ExitCode {
    upheaval::cli::main()
}
