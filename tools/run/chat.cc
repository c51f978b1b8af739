#include <memory>

#include "commands.h"
#include "support/python.h"

namespace kiln::tool {

void add_chat_command(const Command& program) {
  const auto arguments = std::make_shared<std::vector<std::string>>();
  const Command command = program.subcommand("chat", "Chat with a language model");
  const auto pass_on = [&](const std::string& name, const std::string& form,
                           const std::string& help, const Take& check) {
    return command.option(name, form, help, [=](const std::string& text) {
      check(text);
      arguments->insert(arguments->end(), {name, text});
    });
  };
  const Take any = [](const std::string&) {};
  const Take count = [](const std::string& text) { parse_integer(text, 0, INT32_MAX); };
  const auto up_to = [](double most) {
    return [most](const std::string& text) { parse_number(text, 0, most); };
  };
  pass_on("MODEL", "", "A model's folder, or a package that was compiled from one", any).required();
  pass_on("--prompt", "TEXT", "Answer this and exit, in place of reading lines", any);
  pass_on("--system", "TEXT", "The system's message", any);
  pass_on("--max-tokens", "N", "The most tokens in one answer", count);
  pass_on("--temperature", "X", "0 takes the likeliest token (default: the model's own, or 0)",
          up_to(1e6));
  pass_on("--top-k", "N", "Choose among so many tokens", count);
  pass_on("--top-p", "X", "Choose among the tokens that hold this share of the probability",
          up_to(1));
  pass_on("--seed", "N", "Makes the choices repeatable", count);
  pass_on("--threads", "N", "How many threads to use (default: one on each core)", count);
  command.examples({"chat model.kiln", "chat model.kiln --prompt 'Why is the sky blue?'"});
  command.on_run([arguments] { hand_over_to_python("_chat", "text", *arguments); });
}

}  // namespace kiln::tool
