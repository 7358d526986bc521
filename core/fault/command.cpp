// SPDX-License-Identifier: GPL-2.0
// Parses the fault language. A setting that could have no effect is refused, because it is probably a mistake.
#include "core/fault/command.h"

#include "core/fault/packet_words.h"

namespace softhca {
namespace {

using namespace std::string_view_literals;
using namespace vocabulary;

constexpr Text kBlanks = " \t\r\n";
constexpr u64 kUnbounded = ~u64{0};
constexpr u64 kLongestDelayUs = 10'000'000;

class Parser {
public:
    Parser(Command& command, TextWriter& refusal) : command_(command), rule_(command.rule), refusal_(refusal) {}

    Errno parse(Text line)
    {
        line_ = take_until(line, "#"sv);
        const Text verb = next_word();
        if (verb.empty())
            return Errno::kOk;
        if (verb == "clear"sv)
            return parse_clear();
        return verb == "raise"sv ? parse_event() : parse_rule(verb);
    }

private:
    Text next_word()
    {
        line_.remove_prefix(min(line_.find_first_not_of(kBlanks), line_.size()));
        return take_until(line_, kBlanks);
    }

    template <typename... Parts>
    Errno refuse(Parts... parts)
    {
        (refusal_ << ... << parts);
        return Errno::kInvalid;
    }

    template <typename T, size_t kCount>
    Errno choose(Text what, Text name, const Word<T> (&words)[kCount], T& meaning)
    {
        for (const Word<T>& word : words) {
            if (word.name == name) {
                meaning = word.meaning;
                return Errno::kOk;
            }
        }
        refusal_ << "unknown "sv << what << " '"sv << name << "'; there are:"sv;
        for (const Word<T>& word : words)
            refusal_ << " "sv << word.name;
        return Errno::kInvalid;
    }

    template <typename T>
    Errno number(Text key, Text text, u64 least, u64 most, T& value)
    {
        const std::optional<u64> parsed = parse_number(text);
        if (!parsed || *parsed < least || *parsed > most)
            return refuse(key, " takes a number from "sv, least, " to "sv, most, ", not '"sv, text, "'"sv);
        value = static_cast<T>(*parsed);
        return Errno::kOk;
    }

    Errno parse_clear()
    {
        command_.kind = Command::Kind::kClear;
        for (Text value = next_word(); !value.empty(); value = next_word()) {
            if (take_until(value, "="sv) != "cgroup"sv)
                return refuse("clear takes no settings but cgroup="sv);
            TRY(number("cgroup"sv, value, 1, kUnbounded, rule_.cgroup));
        }
        return Errno::kOk;
    }

    Errno parse_event()
    {
        command_.kind = Command::Kind::kRaise;
        const Text name = next_word();
        TRY(choose("event"sv, name, kEvents, command_.event));
        if (command_.event == HCA_RAISE_QP_FATAL || command_.event == HCA_RAISE_CQ_ERROR) {
            Text value = next_word();
            if (take_until(value, "="sv) != "qp"sv)
                return refuse(name, " needs qp="sv);
            TRY(number("qp"sv, value, 1, kQpnEnd - 1, rule_.qpn));
        }
        const Text extra = next_word();
        return extra.empty() ? Errno::kOk : refuse(name, " does not take '"sv, extra, "'"sv);
    }

    Errno parse_rule(Text verb)
    {
        command_.kind = Command::Kind::kAdd;
        if (choose("command"sv, verb, kActions, rule_.fault.action) != Errno::kOk)
            return refuse(" raise clear"sv);
        if (is(Action::kRnr) || is(Action::kNak))
            rule_.site = Site::kRequestPacket;
        if (is(Action::kComplete))
            rule_.site = Site::kSendRequest;

        TextWriter text{rule_.text};
        size_t length = verb.size();
        text << verb;
        for (Text setting = next_word(); !setting.empty(); setting = next_word()) {
            text << " "sv << setting;
            length += 1 + setting.size();
            const Text key = take_until(setting, "="sv);
            TRY(parse_setting(verb, key, setting));
        }
        if (length >= Rule::kTextBytes)
            return refuse("a rule has at most "sv, u64{Rule::kTextBytes - 1}, " characters"sv);
        if (rule_.fault.value == 0 && !value_key().empty())
            return refuse(verb, " needs "sv, value_key(), "="sv);
        return is(Action::kFail) ? check_verb() : Errno::kOk;
    }

    Errno check_verb()
    {
        if (rule_.site < Site::kRegMr)
            return refuse("fail needs verb="sv);
        if ((rule_.qpn != 0 && rule_.site != Site::kModifyQp) || (rule_.types != 0 && rule_.site < Site::kCreateQp))
            return refuse(name_of(kVerbs, rule_.site), " has no setting '"sv, rule_.qpn != 0 ? "qp'"sv : "type'"sv);
        return Errno::kOk;
    }

    bool is(Action action) const { return rule_.fault.action == action; }

    Text value_key() const
    {
        if (is(Action::kDelay))
            return "us"sv;
        if (is(Action::kNak))
            return "code"sv;
        if (is(Action::kFail))
            return "errno"sv;
        return is(Action::kComplete) ? "status"sv : Text{};
    }

    Errno parse_setting(Text verb, Text key, Text value)
    {
        if (key == "qp"sv)
            return number(key, value, 1, kQpnEnd - 1, rule_.qpn);
        if (key == "cgroup"sv)
            return number(key, value, 1, kUnbounded, rule_.cgroup);
        if (key == "first"sv || key == "nth"sv) {
            rule_.limit = key == "nth"sv ? 1 : rule_.limit;
            return number(key, value, 1, kUnbounded, rule_.first);
        }
        if (key == "every"sv)
            return number(key, value, 1, kUnbounded, rule_.every);
        if (key == "limit"sv)
            return number(key, value, 1, kUnbounded, rule_.limit);
        if (key == "seed"sv)
            return number(key, value, 0, kUnbounded, rule_.seed);
        if (key == "rate"sv)
            return parse_rate(value);
        if (key == "type"sv)
            return parse_types(value);
        if (key == "verb"sv && is(Action::kFail))
            return choose(key, value, kVerbs, rule_.site);
        if (key == "opcode"sv && !is(Action::kComplete) && !is(Action::kFail))
            return parse_opcodes(value);
        if (key == "dir"sv && (is(Action::kDrop) || is(Action::kDuplicate) || is(Action::kCorrupt)))
            return choose("direction"sv, value, kDirections, rule_.site);
        if (key == "queue"sv && is(Action::kComplete))
            return choose(key, value, kQueues, rule_.site);
        if (key.empty() || key != value_key())
            return refuse(verb, " has no setting '"sv, key, "'"sv);
        if (is(Action::kDelay))
            return number(key, value, 1, kLongestDelayUs, rule_.fault.value);
        if (is(Action::kFail))
            return choose(key, value, kErrnos, rule_.fault.value);
        return is(Action::kNak) ? choose(key, value, kNaks, rule_.fault.value)
                                : choose(key, value, kStatuses, rule_.fault.value);
    }

    Errno parse_rate(Text text)
    {
        constexpr u32 kPercent = Rule::kCertain / 100;
        const Text given = text;
        const bool has_sign = text.ends_with('%');
        text.remove_suffix(has_sign ? 1 : 0);
        const u64 whole = min(parse_number(take_until(text, "."sv)).value_or(kUnbounded), 101);
        u64 rate = whole * kPercent;
        u32 unit = kPercent;
        for (const char digit : text) {
            unit /= 10;
            rate += digit >= '0' && digit <= '9' && unit != 0 ? (digit - '0') * unit : Rule::kCertain + 1;
        }
        if (!has_sign || rate == 0 || rate > Rule::kCertain)
            return refuse("rate takes a percentage from 0.000001% to 100%, not '"sv, given, "'"sv);
        rule_.rate = rate;
        return Errno::kOk;
    }

    Errno parse_types(Text list)
    {
        do {
            u32 types = 0;
            TRY(choose("type"sv, take_until(list, ","sv), kTypes, types));
            rule_.types |= types;
        } while (!list.empty());
        return Errno::kOk;
    }

    Errno parse_opcodes(Text list)
    {
        do {
            const Text name = take_until(list, ","sv);
            OpcodeFamily family = nullptr;
            u32 single = 0;
            TRY(parse_number(name) ? number("opcode"sv, name, 0, 0xff, single)
                                   : choose("opcode"sv, name, kOpcodeFamilies, family));
            for (u32 opcode = 0; opcode < kOpcodes.size(); ++opcode) {
                if (family != nullptr ? family(opcode) : opcode == single)
                    rule_.opcodes.add(opcode);
            }
        } while (!list.empty());
        return Errno::kOk;
    }

    Command& command_;
    Rule& rule_;
    TextWriter& refusal_;
    Text line_;
};

}  // namespace

Errno parse_command(Text line, Command& command, TextWriter& refusal)
{
    return Parser{command, refusal}.parse(line);
}

}  // namespace softhca
