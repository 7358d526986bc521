// SPDX-License-Identifier: GPL-2.0
// Reading words from a line, and writing into a buffer that is always terminated.
#pragma once

#include <optional>
#include <string_view>

#include "core/base/types.h"

namespace softhca {

using Text = std::string_view;

// Takes what comes before the first of `separators`, and drops that separator.
constexpr Text take_until(Text& text, Text separators)
{
    const size_t end = min(text.find_first_of(separators), text.size());
    const Text taken{text.data(), end};
    text.remove_prefix(min(end + 1, text.size()));
    return taken;
}

// Decimal, or hexadecimal after 0x.
constexpr std::optional<u64> parse_number(Text text)
{
    const u64 radix = text.size() > 2 && text[0] == '0' && text[1] == 'x' ? 16 : 10;
    text.remove_prefix(radix == 16 ? 2 : 0);
    u64 value = 0;
    for (const char letter : text) {
        const size_t digit = Text{"0123456789abcdef", radix}.find(letter);
        if (digit == Text::npos || __builtin_mul_overflow(value, radix, &value) ||
            __builtin_add_overflow(value, digit, &value))
            return {};
    }
    return text.empty() ? std::nullopt : std::optional{value};
}

struct Hex {
    u64 value;
};

// What does not fit is left out.
class TextWriter {
public:
    explicit TextWriter(std::span<char> buffer) : rest_(buffer) { rest_[0] = '\0'; }

    TextWriter& operator<<(Text text)
    {
        for (const char letter : text) {
            if (rest_.size() == 1)
                break;
            rest_[0] = letter >= ' ' && letter <= '~' ? letter : '?';
            rest_ = rest_.subspan(1);
        }
        rest_[0] = '\0';
        return *this;
    }

    TextWriter& operator<<(const char* terminated)
    {
        for (; *terminated != '\0'; ++terminated)
            *this << Text{terminated, 1};
        return *this;
    }

    TextWriter& operator<<(u64 number) { return in_radix(number, 10); }
    TextWriter& operator<<(Hex number) { return (*this << "0x").in_radix(number.value, 16); }

private:
    TextWriter& in_radix(u64 number, u32 radix)
    {
        std::array<char, 20> digits{};
        size_t first = digits.size();
        do
            digits[--first] = "0123456789abcdef"[number % radix];
        while ((number /= radix) != 0);
        return *this << Text{&digits[first], digits.size() - first};
    }

    std::span<char> rest_;
};

}  // namespace softhca
