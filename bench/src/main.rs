use clap::Parser;
use ioduel_servers::model::MODELS;

#[derive(Parser)]
enum Command {
    Load(Box<ioduel::load::command::Args>),
    Serve {
        model: String,
        #[command(flatten)]
        args: ioduel_servers::ServeArgs,
    },
    Models {
        #[arg(long)]
        json: bool,
    },
}

fn main() -> std::process::ExitCode {
    match Command::parse() {
        Command::Load(args) => {
            let Err(error) = ioduel::load::command::run(*args) else {
                return std::process::ExitCode::SUCCESS;
            };
            eprintln!("error: {error:#}");
            (1 + u8::from(error.is::<ioduel::units::Usage>())).into()
        }
        Command::Serve { model, args } => {
            ioduel_servers::serve(args, &model, &ioduel_common::Routes)
        }
        Command::Models { .. } => {
            let rows = MODELS.iter().map(|model| {
                let options: serde_json::Map<_, _> = model.options.iter().map(|&(key, values)| (key.to_owned(), values.into())).collect();
                let reason = model.obstacle();
                serde_json::json!({"name": model.name, "family": model.family, "mechanism": model.mechanism, "available": reason.is_none(), "reason": reason, "options": options})
            });
            println!("{:#}", serde_json::Value::from_iter(rows));
            std::process::ExitCode::SUCCESS
        }
    }
}
