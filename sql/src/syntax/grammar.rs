//! Which syntax the parser takes, and how tightly each operator binds. That is as in PostgreSQL.

use std::any::TypeId;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, LambdaFunction, LambdaFunctionParameter, LambdaSyntax, OneOrManyWithParens, UnaryOperator,
};
use datafusion::sql::sqlparser::dialect::{Dialect, GenericDialect, Precedence};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;

/// On the parser's own scale, where `::` has 50, `*` 40, `+` 30, `=` 20 and `IS` 17.
const SIGN: u8 = 45;
const AT_TIME_ZONE: u8 = 43;
const POWER: u8 = 42;
const ANY_OTHER_OPERATOR: u8 = 25;
const BETWEEN_IN_LIKE: u8 = 22;

#[derive(Debug)]
pub(super) struct Grammar;

macro_rules! takes {
    ($($syntax:ident)+) => {$(
        fn $syntax(&self) -> bool {
            true
        }
    )+};
}

impl Dialect for Grammar {
    /// The parser goes by this, and not by a method, for some syntax that several databases share.
    fn dialect(&self) -> TypeId {
        TypeId::of::<GenericDialect>()
    }

    fn is_identifier_start(&self, character: char) -> bool {
        character.is_alphabetic() || character == '_'
    }

    fn is_identifier_part(&self, character: char) -> bool {
        character.is_alphanumeric() || matches!(character, '_' | '$')
    }

    takes! {
        allow_extract_custom allow_extract_single_quotes support_map_literal_syntax supports_array_typedef_with_brackets
        supports_bitwise_shift_operators supports_comma_separated_trim supports_dictionary_syntax supports_empty_projections
        supports_extract_comma_syntax supports_filter_during_aggregation supports_from_first_select supports_group_by_expr
        supports_group_by_with_modifier supports_left_associative_joins_without_parens supports_limit_comma
        supports_named_fn_args_with_assignment_operator supports_nested_comments supports_notnull_operator
        supports_numeric_literal_underscores supports_order_by_all supports_parens_around_table_factor supports_pipe_operator
        supports_prewhere supports_projection_trailing_commas supports_select_wildcard_except supports_select_wildcard_exclude
        supports_select_wildcard_rename supports_select_wildcard_replace supports_string_escape_constant
        supports_struct_literal supports_unicode_string_literal supports_values_as_table_factor
        supports_window_clause_named_window_reference supports_window_function_null_treatment_arg
    }

    /// This also tells a column after a comma from the clause that follows a trailing comma.
    fn is_column_alias(&self, keyword: &Keyword, parser: &mut Parser) -> bool {
        use Keyword::*;
        // `ON` may follow the select list of an `INSERT`.
        matches!(keyword, TOP | SORT | VIEW | EXPLAIN | CLUSTER | DISTRIBUTE)
            || (*keyword != ON && GenericDialect.is_column_alias(keyword, parser))
    }

    fn prec_value(&self, precedence: Precedence) -> u8 {
        match precedence {
            Precedence::AtTz => AT_TIME_ZONE,
            Precedence::Ampersand | Precedence::Caret | Precedence::Pipe | Precedence::PgOther => ANY_OTHER_OPERATOR,
            Precedence::Between | Precedence::Like => BETWEEN_IN_LIKE,
            Precedence::Colon => 0,
            other => GenericDialect.prec_value(other),
        }
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        use Token::*;
        Some(Ok(match &parser.peek_token_ref().token {
            Caret => POWER,
            StringConcat | CaretAt | Tilde | TildeAsterisk | ExclamationMarkTilde | ExclamationMarkTildeAsterisk => {
                ANY_OTHER_OPERATOR
            }
            DoubleTilde | DoubleTildeAsterisk | ExclamationMarkDoubleTilde | ExclamationMarkDoubleTildeAsterisk => {
                ANY_OTHER_OPERATOR
            }
            Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("isnull") => {
                self.prec_value(Precedence::Is)
            }
            _ => return None,
        }))
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        match [0, 1, 2].map(|ahead| &parser.peek_nth_token_ref(ahead).token) {
            [Token::Minus, ..] => Some(unary(parser, UnaryOperator::Minus, SIGN)),
            [Token::Tilde, ..] => Some(unary(parser, UnaryOperator::BitwiseNot, ANY_OTHER_OPERATOR)),
            [Token::Word(word), Token::Word(_), Token::Colon] if word.keyword == Keyword::LAMBDA => Some(lambda(parser)),
            _ => None,
        }
    }

    fn parse_infix(&self, parser: &mut Parser, left: &Expr, precedence: u8) -> Option<Result<Expr, ParserError>> {
        use Keyword::{DISTINCT, FROM, IS, NOT};
        let combine: fn(Box<Expr>, Box<Expr>) -> Expr = match () {
            // The parser would take all that follows for the right side, an `AND` included.
            () if parser.parse_keywords(&[IS, DISTINCT, FROM]) => Expr::IsDistinctFrom,
            () if parser.parse_keywords(&[IS, NOT, DISTINCT, FROM]) => Expr::IsNotDistinctFrom,
            () if parser.consume_token(&Token::Sharp) => {
                |left, right| Expr::BinaryOp { left, op: BinaryOperator::PGBitwiseXor, right }
            }
            () if parser.peek_token_ref().token.to_string().eq_ignore_ascii_case("isnull") => {
                parser.advance_token();
                return Some(Ok(Expr::IsNull(left.clone().into())));
            }
            () => return None,
        };
        Some(parser.parse_subexpr(precedence).map(|right| combine(left.clone().into(), right.into())))
    }
}

fn unary(parser: &mut Parser, op: UnaryOperator, precedence: u8) -> Result<Expr, ParserError> {
    parser.advance_token();
    Ok(Expr::UnaryOp { op, expr: parser.parse_subexpr(precedence)?.into() })
}

/// `LAMBDA x: body`.
fn lambda(parser: &mut Parser) -> Result<Expr, ParserError> {
    parser.advance_token();
    let params = OneOrManyWithParens::One(LambdaFunctionParameter { name: parser.parse_identifier()?, data_type: None });
    parser.advance_token();
    Ok(Expr::Lambda(LambdaFunction { params, body: parser.parse_expr()?.into(), syntax: LambdaSyntax::LambdaKeyword }))
}
