
/* The text that the kernel must print, in pieces, since work-items print in any order.
 * In a shape, \1 is a float that is close to the next of the piece's values, \2 is any pointer,
 * \3 any float, \4 a NaN, \5 infinity and \6 minus infinity. */
static const struct value { double middle, slack; } values[] = {
{% for value, slack in printed.numbers or [(0, 0)] %}
    { {{- value }}, {{ slack -}} },
{% endfor %}
};
static const struct piece { const char *text, *shape; size_t first_value, least; } pieces[] = {
{% for piece, first, least in printed.pieces %}
    { {{- piece.text | c_bytes }}, {{ piece.shape | c_bytes }}, {{ first }}, {{ least -}} },
{% endfor %}
    {NULL, NULL, 0, 0},
};
static const char ignored[] = {{ printed.ignored | c_bytes }};

/* Returns the end of the piece if the text begins with it, or else NULL. */
static const char *after(const struct piece *piece, const char *text)
{
    const struct value *value = values + piece->first_value;
    for (const unsigned char *c = (const unsigned char *)piece->shape; *c; c++) {
        if (*c > 6) {
            if ((unsigned char)*text++ != *c)
                return NULL;
            continue;
        }
        text += strspn(text, " ");
        if (*c == 2) {
            const int is_null = strncmp(text, "(n", 2) == 0;
            text += strspn(text, is_null ? "(nilu" : "0123456789abcdefABCDEFx");
            text += is_null && *text == ')';
        } else {
            char *end;
            const double number = strtod(text, &end);
            if (end == text || *text == '\n' || (*c == 4 && !isnan(number)))
                return NULL;
            if (*c > 4 && !(isinf(number) && (number > 0) == (*c == 5)))
                return NULL;
            if (*c == 1 && !(number >= value->middle - value->slack &&
                             number <= value->middle + value->slack))
                return NULL;
            value += *c == 1;
            text = end;
        }
        text += strspn(text, " ");
    }
{% if printed.has_lines %}
    return *text && *text != '\n' ? NULL : text;
{% else %}
    return text;
{% endif %}
}

/* Returns how many things are wrong with the printed text. */
static size_t compare_text(char *text, size_t size)
{
    size_t *seen = zeroed(sizeof pieces / sizeof *pieces * sizeof *seen), wrong = 0, total = 0;
    char *kept = text;
    for (size_t i = 0; i < size; i++)
        if (text[i] != '\r' || text[i + 1] != '\n')
            *kept++ = (unsigned char)text[i] > 6 ? text[i] : '?';
    *kept = 0;
    printf("printed:\n%.2000s\n", text);
    for (const char *at = text, *end; *(at += strspn(at, ignored)); at = end, total++) {
        end = at;
        for (const struct piece *each = pieces; each->shape; each++) {
            const char *own = after(each, at);
            end = own && own > end ? own : end;
        }
        for (const struct piece *each = pieces; each->shape; each++)
            seen[each - pieces] += after(each, at) == end;
        if (end == at) {
            end += {{ 'strcspn(at, "\\n")' if printed.has_lines else "1" }};
{% if printed.most is not none %}
            if (wrong++ < 10)
                printf("not expected: \"%.*s\"\n", (int)(end - at), at);
{% endif %}
        }
    }
    for (const struct piece *each = pieces; each->shape; each++)
        if (seen[each - pieces] < each->least && wrong++ < 10)
            printf("\"%s\": expected %zu times, printed %zu times\n", each->text, each->least,
                   seen[each - pieces]);
{% if printed.most is not none %}
    if (total > {{ printed.most }} && wrong++ < 10)
        printf("more is printed than expected\n");
{% else %}
    (void)total;
{% endif %}
    free(seen);
    return wrong;
}

static void begin_collecting_text(void)
{
    fflush(NULL);
    text_file = tmpfile();
    if (!text_file || (own_stdout = dup(1)) < 0 || dup2(fileno(text_file), 1) < 0) {
        perror("cannot collect the printed text");
        leave(CHILD_GAVE_UP);
    }
}

static size_t wrong_text(void)
{
    enum { MOST = {{ printed.most_bytes }} };
    char *text = zeroed(MOST);
    stop_collecting_text();
    const size_t wrong = compare_text(text, fread(text, 1, MOST, text_file));
    fclose(text_file);
    free(text);
    return wrong;
}
