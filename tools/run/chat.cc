#include "commands.h"
#include "support/python.h"

namespace kiln::tool {

void add_chat_command(const Command& program) {
  const Command command = program.subcommand("chat", "Chat with a language model");
  const PythonCommand takes(command, "_chat", "text");
  takes.text("MODEL", "", "A model's folder, or a package that was compiled from one").required();
  takes.text("--prompt", "TEXT", "Answer this and exit, in place of reading lines");
  takes.text("--system", "TEXT", "The system's message");
  takes.integer("--max-tokens", "The most tokens in one answer");
  takes.number("--temperature", "0 takes the likeliest token (default: the model's own, or 0)",
               1e6);
  takes.integer("--top-k", "Choose among so many tokens");
  takes.number("--top-p", "Choose among the tokens that hold this share of the probability", 1);
  takes.integer("--seed", "Makes the choices repeatable");
  takes.integer("--threads", "How many threads to use (default: one on each core)");
  command.examples({"chat model.kiln", "chat model.kiln --prompt 'Why is the sky blue?'"});
}

}  // namespace kiln::tool
